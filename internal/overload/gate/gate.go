// Package gate is the adaptive limit: it admits calls, measures them, and
// applies what the control law makes of the measurements.
//
// A Gate starts no goroutine and takes its time from a clock that it is given,
// so the same code runs under real traffic and in the simulator. While the
// limits do not bind, a call takes no lock and reads no clock unless it is one
// of the few that are timed.
//
// While they bind, each call has a rank: its priority, and then how much of its
// share its key has taken (shares). A higher rank is first to get a free place
// (queue), and may borrow from the rate what lower ones repay (rateLimit).
package gate

import (
	"cmp"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/support/striped"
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
	// Timed, if set, hears the latency of each timed call, during a Tick.
	Timed func(time.Duration)
	// Seed picks the hash of keys, for a run that must repeat. 0 draws a secret one.
	Seed uint64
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
	// Degrades says that the call gets a cheaper answer if it is shed. It only sets
	// where that is counted.
	Degrades bool
}

// Fate is what becomes of a call that is shed.
type Fate uint8

// The fates.
const (
	Refused Fate = iota
	Degraded
	Observed
	Fates
)

// Fate returns what becomes of c if it is shed.
func (c *Call) Fate() Fate {
	if c.Observe {
		return Observed
	} else if c.Degrades {
		return Degraded
	}
	return Refused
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

// Gate guards one pool of capacity. It is safe for concurrent use.
type Gate struct {
	strictLaw atomic.Bool
	// placesWanted asks every call that ends to serve the queues.
	placesWanted atomic.Bool
	// toTime is how many more calls to time before the next Tick.
	toTime     atomic.Int32
	retryAfter atomic.Int64
	tickDue    atomic.Int64
	tickets    sync.Pool
	config     Config
	clock      clock
	shares     shares

	places    places
	shed      [Fates][priorities]striped.Counter
	unwatched [priorities]striped.Counter

	mu               sync.Mutex
	adaptive, strict lane
	// holders are the ranks that have been given places lately.
	holders latestRanks
	timings timings
	loop    loop
	// These are the highest counts of admissions reported so far.
	admitted, admittedNormal uint64
}

// claim is a call's dealings with the limits.
type claim struct {
	lane *lane
	// caller and rank are set only if the lane binds.
	caller caller
	rank   rank
	// unwatched marks a call that will not report back.
	unwatched bool
	// charged says that the adaptive lane's rate has counted the call.
	charged bool
}

// New returns a Gate. Its owner must call Tick.
func New(config Config) *Gate {
	g := &Gate{config: config, clock: clock{source: config.Clock}}
	g.shares.seed = cmp.Or(config.Seed, rand.Uint64())
	g.adaptive.rate, g.strict.rate = newRateLimit(), newRateLimit()
	g.tickets.New = func() any { return &ticket{gate: g, stripe: g.places.nextStripe()} }
	g.Tick(nil)
	return g
}

// Enter decides on a call that will report back through its Pass.
func (g *Gate) Enter(c Call) (Pass, Verdict) {
	l := g.laneOf(&c)
	var who caller
	if l.binds.Load() {
		who = g.shares.callerOf(&c)
		if !c.Observe && g.isUnder(max(l.queueBar.Load(), g.rateBar(l)), who) {
			g.shed[c.Fate()][who.priority].Inc()
			return Pass{}, Shed
		}
	} else if g.toTime.Load() <= 0 {
		t := g.tickets.Get().(*ticket)
		t.take(c.priority())
		return t.pass(), Admitted
	}
	return g.enterLocked(g.tickets.Get().(*ticket), &c, l, who)
}

func (g *Gate) isUnder(bar uint32, who caller) bool {
	return bar > 0 && uint32(g.shares.rank(who)) < bar
}

// rateBar returns l's. Only a Tick lowers it, so now and then it checks that
// ticks still come: a loop held up by a log or a signal must not turn every
// call away.
func (g *Gate) rateBar(l *lane) uint32 {
	bar := l.rateBar.Load()
	if bar != 0 && rand.Uint32()%16 == 0 && g.tickIsLate(g.clock.peek()) {
		l.rateBar.Store(0)
		return 0
	}
	return bar
}

func (g *Gate) tickIsLate(now time.Duration) bool {
	return now > time.Duration(g.tickDue.Load())+restAfter
}

// claimLocked ranks a call, if l binds. It may have begun to since who was looked up.
func (g *Gate) claimLocked(c *Call, l *lane, who caller) claim {
	if l.limits.Cause == law.Open {
		return claim{lane: l, caller: caller{priority: c.priority()}}
	}
	if !who.known {
		who = g.shares.callerOf(c)
	}
	return claim{lane: l, caller: who, rank: g.shares.rank(who)}
}

func (g *Gate) enterLocked(t *ticket, c *Call, l *lane, who caller) (Pass, Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	t.claim, t.fate = g.claimLocked(c, l, who), c.Fate()
	now, inFlight := g.clock.nowLocked(), g.places.inFlight()
	if l.hasRoom(inFlight) && (g.adaptive.queue.occupied|g.strict.queue.occupied)>>t.rank > 1 {
		// A place has just come free, and a call that outranks this one waits.
		g.serveQueuesLocked(now)
		inFlight = g.places.inFlight()
	}
	room := l.hasRoom(inFlight)
	switch {
	case room && g.takeRateLocked(&t.claim, now):
		g.admitLocked(t, now, inFlight)
		return t.pass(), Admitted
	case c.Observe:
		g.shed[t.fate][t.caller.priority].Inc()
		g.admitLocked(t, now, inFlight)
		return t.pass(), WouldShed
	case !room && t.rank >= l.queue.bar():
		g.enqueueLocked(t, now)
		return t.pass(), Queued
	}
	g.shed[t.fate][t.caller.priority].Inc()
	g.tickets.Put(t)
	return Pass{}, Shed
}

// EnterUnwatched decides on a call that will not report back. It takes no
// place, counts as a success at once, and is bound only by the brake or by
// strict mode.
func (g *Gate) EnterUnwatched(c Call) Verdict {
	l, refused := g.laneOf(&c), false
	if l.bindsAll.Load() {
		who := g.shares.callerOf(&c)
		refused = g.isUnder(g.rateBar(l), who) || !g.enterUnwatchedLocked(&c, l, who)
	} else if g.loop.asleep.Load() {
		refused = !g.enterUnwatchedLocked(&c, l, caller{})
	}
	verdict := Admitted
	if refused {
		g.shed[c.Fate()][c.priority()].Inc()
		if !c.Observe {
			return Shed
		}
		verdict = WouldShed
	}
	g.unwatched[c.priority()].Inc()
	return verdict
}

func (g *Gate) enterUnwatchedLocked(c *Call, l *lane, who caller) (admitted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	if !l.limits.BindsAll {
		return true
	}
	claim := g.claimLocked(c, l, who)
	claim.unwatched = true
	return g.takeRateLocked(&claim, g.clock.nowLocked())
}

// Nest returns a Pass for a call made inside one that holds a place. It takes
// no place and counts for nothing, but is done only once, like any other.
func (g *Gate) Nest() Pass { return g.tickets.Get().(*ticket).pass() }

// RetryAfter is how long a call that was just shed should stay away.
func (g *Gate) RetryAfter() time.Duration { return time.Duration(g.retryAfter.Load()) }

// takeRateLocked charges a call to the rates that bind it, and to its key. The
// adaptive rate is the whole pool's, so it counts strict calls too.
func (g *Gate) takeRateLocked(c *claim, now time.Duration) bool {
	if c.lane.limits.Cause == law.Open {
		return true
	}
	wait, ok := c.lane.rate.take(now, c.rank)
	pool := &g.adaptive
	pooled := pool.limits.Cause != law.Open && (!c.unwatched || pool.limits.BindsAll)
	if ok && pooled && c.lane != pool {
		if wait, ok = pool.rate.take(now, c.rank); !ok {
			c.lane.rate.refund(now)
		}
	}
	if !ok {
		// Tokens that arrive meanwhile are kept for after the next Tick.
		g.retryAfter.Store(int64(wait + TickInterval))
		if !g.tickIsLate(now) {
			c.lane.rateBar.Store(max(c.lane.rateBar.Load(), uint32(c.rank)+1))
		}
		return false
	}
	c.charged = pooled
	g.shares.admit(c.caller)
	return true
}

func (g *Gate) admitLocked(t *ticket, now time.Duration, inFlight int) {
	t.take(t.caller.priority)
	t.since = now
	if t.caller.known {
		g.holders.add(t.rank)
	}
	if g.toTime.Load() > 0 {
		g.toTime.Add(-1)
		t.level = inFlight + 1
		t.timing = g.timings.start(now, t.level)
	}
}
