package pace

import (
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// throttleLife is how long a throttle outlasts the last call that it delayed or saw refused.
	throttleLife = 30 * time.Second
	// maxLateness is how late a timer may fire and its turn still count from when it was due.
	// Without that, late timers would lower the rate. Without a bound, a pause of the process
	// would end in a burst.
	maxLateness = 5 * time.Millisecond
	// longestSilence is how long a server may accept nothing before its 503s count as failures.
	// It is a breaker's usual window.
	longestSilence = 10 * time.Second
)

// throttle gives the calls under one limit their turns. Its destination's lock guards it.
type throttle struct {
	destination *destination
	estimator   estimator
	allowance   allowance
	// cause is the error for the calls that cannot wait.
	cause error

	queue queue
	timer *time.Timer
	// alarm is when the timer was last due. No turn counts from earlier.
	alarm time.Duration
	// turns counts the calls that have a turn and have yet to end, and unanswered those of them with no answer.
	turns, unanswered int
	// pressed says that a call has been held back since the last turn.
	pressed bool

	// neededAt is when it last delayed a call or heard of a limit.
	neededAt   time.Duration
	acceptedAt time.Duration
	// dead says that the server's 503s are failures, until it accepts a call.
	dead bool
}

// turn lets one call go, unless the server has refused another in the meantime.
type turn struct {
	throttle          *throttle
	epoch             int
	pressed, answered bool
}

func newThrottle(d *destination, now time.Duration) *throttle {
	return &throttle{destination: d, cause: adaptive.ErrLimited, neededAt: now, acceptedAt: now}
}

func (t *throttle) expired(now time.Duration) bool {
	return t.queue.length == 0 && now > max(t.neededAt, t.allowance.opensAt())+throttleLife
}

func (t *throttle) opensAt() time.Duration {
	return max(t.estimator.opensAt(t.turns), t.allowance.opensAt())
}

// expectedWait is how long a call would wait behind others.
func (t *throttle) expectedWait(ahead int, now time.Duration) time.Duration {
	return max(t.estimator.wait(ahead, now), t.allowance.opensAt()-now)
}

// tryTurn gives a turn to a call that need not wait.
func (t *throttle) tryTurn(now time.Duration) (_ turn, ok bool) {
	if t.queue.length > 0 || t.opensAt() > now {
		t.pressed, t.neededAt = true, now
		return turn{}, false
	}
	return t.giveTurn(now), true
}

func (t *throttle) giveTurn(at time.Duration) turn {
	given := turn{throttle: t, epoch: t.estimator.epoch, pressed: t.pressed}
	t.estimator.take(at, t.turns)
	t.allowance.spend(at)
	t.turns++
	t.unanswered++
	t.pressed = t.queue.length > 0
	return given
}

// serve gives the waiters the turns that are due, and sets the timer for the next.
func (t *throttle) serve(now time.Duration) {
	for t.queue.length > 0 {
		due := t.opensAt()
		if due > now {
			t.alarm = due
			t.wakeIn(due - now)
			return
		}
		w := t.queue.pop()
		if t.neededAt = now; t.destination.pauses.holdOn(w.scope, now).cause == nil {
			w.turn = t.giveTurn(max(due, min(now, t.alarm), now-maxLateness))
		}
		close(w.left)
	}
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (t *throttle) wakeIn(wait time.Duration) {
	if t.timer != nil {
		t.timer.Reset(wait)
		return
	}
	t.timer = time.AfterFunc(wait, func() {
		t.destination.mu.Lock()
		defer t.destination.mu.Unlock()
		t.serve(t.destination.pacer.now())
	})
}

func (t *throttle) endTurn(ended turn, now time.Duration) {
	if !ended.answered {
		t.unanswered--
	}
	t.turns--
	t.serve(now)
}

// note takes the answer to a call of flow f. limited says that it is a refusal which
// may be a limit's, and the result whether it still seems so. others is how many more
// calls the server may have yet to count.
func (t *throttle) note(f *flow, sent attempt, a Answer, limited bool, others int, now time.Duration) bool {
	switch {
	case limited:
		t.neededAt = now
		limited = t.noteRefusal(f, sent, a, now)
	case a.Kind == Accepted:
		t.acceptedAt, t.dead = now, false
		t.estimator.accept(sent, now)
	case a.Kind == Failed:
		t.estimator.accept(sent, now)
	}
	t.allowance.note(a, sent.at, others, now)
	t.serve(now)
	return limited
}

func (t *throttle) noteRefusal(f *flow, sent attempt, a Answer, now time.Duration) (limited bool) {
	if a.Kind == Unavailable && t.isDead(now) {
		return false
	}
	if t.cause = a.cause(); a.Quota.isSpent() && t.allowance.governs() {
		return true
	}
	m := &t.destination.meter
	found := t.estimator.refused(refusal{attempt: sent, now: now, others: m.others(), wait: a.wait(), metered: m.run()})
	if found == news {
		f.blame()
	}
	return a.Kind == Limited || found != chance
}

// isDead reports whether a quick 503 is a failure and not a limit. A server that
// limits also accepts calls: it has done so lately, or is at work on others now.
func (t *throttle) isDead(now time.Duration) bool {
	m := &t.destination.meter
	alive := now < time.Duration(m.aliveUntil.Load()) || m.others() > 0
	if !t.dead && (!alive || now-t.acceptedAt > longestSilence) {
		t.dead = true
		t.estimator.stop()
	}
	return t.dead
}
