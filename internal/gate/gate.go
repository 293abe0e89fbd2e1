// Package gate is the adaptive limit: it admits calls, measures them, and
// applies what the control law makes of the measurements.
//
// A Gate starts no goroutine and takes its time from a clock that it is given,
// so the same code runs under real traffic and in the simulator. While the
// limits do not bind, a call takes no lock and reads no clock unless it is one
// of the few that are timed.
package gate

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/law"
	"github.com/adaptived/adaptived/internal/striped"
)

// DefaultForget is the usual Config.Forget.
const DefaultForget = 30 * time.Second

// Config sets up a Gate.
type Config struct {
	Law law.Config
	// Forget is how long a call may hold its place without reporting back.
	// The place is freed after between once and twice that time.
	Forget time.Duration
	// Clock returns the time since the Gate was made.
	Clock func() time.Duration
	// Wake asks for a Tick within TickInterval, after a Tick that asked for a
	// longer pause. It is called with the Gate locked.
	Wake func()
	// Resolved, if set, hears how each wait ends, in place of Pass.Wait. It is
	// called with the Gate locked.
	Resolved func(p Pass, admitted bool)
}

// Call is what the Gate knows of a call. It keeps no reference to Key.
type Call struct {
	Key string
	// Priority is from -1, which is shed first, to 2.
	Priority int8
	// Observe admits the call, and only reports whether it would have been shed.
	Observe bool
	// Strict holds the call to the limits with no evidence of overload.
	Strict bool
	// Lax frees the call from limits that bind only because the law is strict.
	Lax bool
}

// Verdict is the answer to a call.
type Verdict uint8

// The verdicts.
const (
	Admitted Verdict = iota
	// WouldShed is Admitted, where only Observe kept the call from being shed.
	WouldShed
	// Queued asks the caller to call Pass.Wait.
	Queued
	Shed
)

// The bits of Gate.state, which lets most calls decide without the lock.
const (
	binding    = 1 << iota // the limits bind
	bindingAll             // the rate binds unwatched calls too
	queueFull              // no call can enter or wait
	rateSpent              // no call can enter before the next Tick
)

// Gate guards one pool of capacity. It is safe for concurrent use.
type Gate struct {
	state atomic.Uint32
	// toTime is how many more calls to time before the next Tick.
	toTime     atomic.Int32
	retryAfter atomic.Int64
	tickDue    atomic.Int64
	tickets    sync.Pool
	config     Config

	places    places
	shed      striped.Counter
	unwatched striped.Counter

	mu      sync.Mutex
	limits  law.Limits
	rate    rateLimit
	queue   queue
	timings timings
	loop    loop
	// admitted is the highest total of admissions reported so far.
	admitted uint64
}

// New returns a Gate. Its owner must call Tick.
func New(config Config) *Gate {
	g := &Gate{config: config, rate: newRateLimit()}
	g.tickets.New = func() any { return &ticket{gate: g, stripe: g.places.nextStripe()} }
	g.Tick(nil)
	return g
}

// Enter decides on a call that will report back through its Pass.
func (g *Gate) Enter(c Call) (Pass, Verdict) {
	state := g.loadState()
	if state&(queueFull|rateSpent) != 0 && !c.Observe {
		g.shed.Inc()
		return Pass{}, Shed
	}
	t := g.tickets.Get().(*ticket)
	if state&binding == 0 && g.toTime.Load() <= 0 {
		t.take()
		return t.pass(), Admitted
	}
	return g.enterLocked(t, c)
}

// loadState returns the state. Only a Tick clears rateSpent, so now and then it
// checks that ticks still come: a loop held up by a log or a signal must not
// turn every call away.
func (g *Gate) loadState() uint32 {
	state := g.state.Load()
	if state&rateSpent != 0 && rand.Uint32()%16 == 0 && g.tickIsLate(g.config.Clock()) {
		return g.state.And(^uint32(rateSpent)) &^ rateSpent
	}
	return state
}

func (g *Gate) tickIsLate(now time.Duration) bool {
	return now > time.Duration(g.tickDue.Load())+restAfter
}

func (g *Gate) enterLocked(t *ticket, c Call) (Pass, Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	now, inFlight := g.config.Clock(), g.places.inFlight()
	room := g.hasRoomLocked(inFlight)
	switch {
	case room && g.takeRateLocked(t, now):
		g.admitLocked(t, now, inFlight)
		return t.pass(), Admitted
	case c.Observe:
		g.shed.Inc()
		g.admitLocked(t, now, inFlight)
		return t.pass(), WouldShed
	case !room && g.queue.push(t, now):
		g.publishQueueLocked()
		return t.pass(), Queued
	}
	g.shed.Inc()
	g.tickets.Put(t)
	return Pass{}, Shed
}

// EnterUnwatched decides on a call that will not report back. It takes no
// place, counts as a success at once, and is bound only by the brake or by
// strict mode.
func (g *Gate) EnterUnwatched(c Call) Verdict {
	state := g.loadState()
	refused := state&bindingAll != 0 && state&rateSpent != 0
	if !refused && (state&bindingAll != 0 || g.loop.asleep.Load()) {
		g.mu.Lock()
		g.wakeLocked()
		refused = g.limits.BindsAll && !g.takeRateLocked(nil, g.config.Clock())
		g.mu.Unlock()
	}
	verdict := Admitted
	if refused {
		g.shed.Inc()
		if !c.Observe {
			return Shed
		}
		verdict = WouldShed
	}
	g.unwatched.Inc()
	return verdict
}

// Nest returns a Pass for a call made inside one that holds a place. It takes
// no place and counts for nothing, but is done only once, like any other.
func (g *Gate) Nest() Pass { return g.tickets.Get().(*ticket).pass() }

// RetryAfter is how long a call that was just shed should stay away.
func (g *Gate) RetryAfter() time.Duration { return time.Duration(g.retryAfter.Load()) }

func (g *Gate) hasRoomLocked(inFlight int) bool {
	return g.limits.Concurrency == 0 || inFlight < g.limits.Concurrency
}

// takeRateLocked charges a call to the rate, if that binds. t may be nil.
func (g *Gate) takeRateLocked(t *ticket, now time.Duration) bool {
	if g.limits.Cause == law.Open {
		return true
	}
	wait, ok := g.rate.take(now)
	if !ok {
		// Tokens that arrive meanwhile are kept for after the next Tick.
		g.retryAfter.Store(int64(wait + TickInterval))
		if !g.tickIsLate(now) {
			g.state.Or(rateSpent)
		}
	} else if t != nil {
		t.charged = true
	}
	return ok
}

func (g *Gate) admitLocked(t *ticket, now time.Duration, inFlight int) {
	t.take()
	t.since = now
	if g.toTime.Load() > 0 {
		g.toTime.Add(-1)
		t.level = inFlight + 1
		t.timing = g.timings.start(now, t.level)
	}
}

// serveQueueLocked turns away the calls that have waited too long, and gives
// the free places to the others.
func (g *Gate) serveQueueLocked(now time.Duration) {
	for t := g.queue.popExpired(now); t != nil; t = g.queue.popExpired(now) {
		g.shed.Inc()
		g.resolveLocked(t, false)
	}
	if g.queue.length > 0 {
		for inFlight := g.places.inFlight(); g.queue.length > 0 && g.hasRoomLocked(inFlight); inFlight++ {
			t := g.queue.next()
			if !g.takeRateLocked(t, now) {
				break
			}
			g.queue.remove(t)
			g.admitLocked(t, now, inFlight)
			g.resolveLocked(t, true)
		}
	}
	g.publishQueueLocked()
}

func (g *Gate) resolveLocked(t *ticket, admitted bool) {
	if g.config.Resolved != nil {
		g.config.Resolved(t.pass(), admitted)
		return
	}
	t.resolved <- admitted
}

func (g *Gate) publishQueueLocked() {
	if g.queue.full() {
		g.state.Or(queueFull)
	} else {
		g.state.And(^uint32(queueFull))
	}
}
