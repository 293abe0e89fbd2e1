package gate

import (
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	// maxBurst bounds a queue that is draining. Each call in it holds a goroutine, and
	// this many leave most of law.DefaultMaxGoroutines to the service.
	maxBurst = 4096
	// Under a mild overload calls are lost only now and then, and the more rarely the
	// slower they are. So a queue stands for this many latencies more.
	standingLatencies = 50
)

// drain tells a queue that will empty by itself, after a burst or a pause, from a
// standing one. A queue stands if it has not been empty for the drain time, or
// holds more than the service can do in that time. It then goes on standing until
// it has refused nothing for a while, since shedding empties it too.
type drain struct {
	standing bool
	// allowed and perSecond are the law's DrainTime and Capacity.
	allowed   time.Duration
	perSecond float64
	// memory is how long the queue stands after it has lost a call.
	memory time.Duration

	// began is when the queue was last empty, and movedAt when a call last got a slot from it.
	began, movedAt time.Duration
	// pause is the longest that the service has stood still since the queue began.
	pause time.Duration
	// standsUntil is the earliest that a standing queue is forgiven.
	standsUntil time.Duration
}

func (d *drain) begin(now time.Duration) { d.began, d.movedAt, d.pause = now, now, 0 }

// stand notes that the queue is losing calls.
func (d *drain) stand(now time.Duration) { d.standing, d.standsUntil = true, now+d.memory }

// update follows a Tick. occupied says that calls wait.
func (d *drain) update(now time.Duration, limits law.Limits, occupied bool) {
	d.allowed, d.perSecond = limits.DrainTime, limits.Capacity
	d.memory = d.allowed + standingLatencies*limits.NoLoad
	if !occupied {
		d.begin(now)
	} else if limits.Cause != law.Stalled {
		// No queue can drain while the service stands still, so a pause extends its time, up to double.
		d.pause = min(max(d.pause, now-d.movedAt), d.allowed)
	}
	d.standing = now < d.standsUntil || now-d.began >= d.allowed+d.pause
}

// capacity is how many calls may wait for the queue to drain.
func (d *drain) capacity() int {
	if d.standing {
		return 0
	}
	return int(min(d.perSecond*(d.allowed+d.pause).Seconds(), maxBurst))
}
