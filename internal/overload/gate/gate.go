// Package gate is the adaptive limit: it admits calls, measures them, and
// applies what the control law makes of the measurements.
//
// A Gate starts no goroutine and takes its time from a clock that it is given,
// so the same code runs under real traffic and in the simulator. While the
// limits do not bind, a call takes no lock and reads no clock unless it is one
// of the few that are timed.
//
// While they bind, each call has a rank: its priority, and then how much of its
// fair share its key has used (shares.go). A higher rank is first to get a free
// slot (queue.go), and may borrow tokens at the expense of lower ones (rate.go).
// A call whose caller has said how long it can wait does so apart (backlog.go).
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

// DefaultLeaseTimeout is the usual Config.LeaseTimeout.
const DefaultLeaseTimeout = 30 * time.Second

// Config sets up a Gate.
type Config struct {
	Law law.Config
	// LeaseTimeout is how long a call may hold its slot without reporting back.
	// The slot is freed after between once and twice that time.
	LeaseTimeout time.Duration
	// Clock returns the time since the Gate was made.
	Clock func() time.Duration
	// WallClock returns the time since the Unix epoch. It defaults to Clock.
	WallClock func() time.Duration
	// Wake tells the owner that traffic has resumed at an idle Gate, so the next
	// Tick must come within TickInterval. It is called with the Gate locked.
	Wake func()
	// Resolved, if set, is told how each wait ends, instead of Permit.Wait. It is
	// called with the Gate locked.
	Resolved func(p Permit, admitted bool)
	// Timed, if set, is told the latency of each timed call, during a Tick.
	Timed func(time.Duration)
	// Changed, if set, is told of each change in the state of a lane, during a Tick.
	Changed func(law.Transition)
	// Seed picks the hash of keys, for a run that must repeat. 0 draws a secret one.
	Seed uint64
}

// Call is what the Gate knows of a call. It keeps no reference to Key.
type Call struct {
	Key string
	// Priority is from -1, which is shed first, to 2.
	Priority int8
	// Patience is how long the call may wait for a slot. With 0 the law decides.
	Patience time.Duration
	// Observe admits the call, and only reports whether it would have been shed.
	Observe bool
	// Strict holds the call to the limits with no evidence of overload.
	Strict bool
	// NotStrict exempts the call from the law's Strict setting.
	NotStrict bool
	// Degrades says that the call gets a cheaper answer if it is shed. It only sets
	// where that is counted.
	Degrades bool
}

// Disposition is what becomes of a call that is shed.
type Disposition uint8

// The dispositions.
const (
	Refused Disposition = iota
	Degraded
	Observed
	Dispositions
)

// Disposition returns what becomes of c if it is shed.
func (c *Call) Disposition() Disposition {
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
	// Queued asks the caller to call Permit.Wait.
	Queued
	Shed
)

// Gate guards one pool of capacity. It is safe for concurrent use.
type Gate struct {
	strictLaw atomic.Bool
	// slotsWanted asks every call that ends to serve the queues.
	slotsWanted atomic.Bool
	// callsToTime is how many more calls to time before the next Tick.
	callsToTime atomic.Int32
	retryAfter  atomic.Int64
	tickDue     atomic.Int64
	callStates  sync.Pool
	config      Config
	clock       clock
	shares      shares

	slots      slots
	shed       [Dispositions][priorities]striped.Counter
	noFeedback [priorities]striped.Counter

	// lanes has the modes of the lanes after 0, which is adaptive.
	lanes [law.Spared + 1]atomic.Pointer[mode]

	mu               sync.Mutex
	adaptive, strict mode
	// spared is the mode of law.Spared, which never has a limit.
	spared mode
	// modes lists those that calls may wait in: strict, spared, and then the lanes in order.
	modes     []*mode
	slowStart slowStart
	// heads keeps the memory of followRoutesLocked.
	heads   []*callState
	stopped bool
	tallies [law.Spared + 1]tally
	// epoch is that of slots.
	epoch   uint16
	timings timings
	ticks   tickState
	// These are the highest counts of admissions reported so far, which keep
	// the reported counts from going down.
	admitted, admittedNormal uint64
}

// firstLane is the position of lane 0 in Gate.modes.
const firstLane = 2

// admission is what the Gate has decided about a call so far.
type admission struct {
	mode *mode
	// caller and rank are set only if the mode binds, or the call is patient.
	caller caller
	rank   rank
	// noFeedback marks a call that will not report back.
	noFeedback bool
	// charged says that the call took a token from the adaptive mode's rate limit.
	charged bool
}

// New returns a Gate. Its owner must call Tick.
func New(config Config) *Gate {
	if config.WallClock == nil {
		config.WallClock = config.Clock
	}
	g := &Gate{config: config, clock: clock{source: config.Clock}}
	g.shares.seed = cmp.Or(config.Seed, rand.Uint64())
	g.adaptive.rate, g.strict.rate = newRateLimit(), newRateLimit()
	g.spared.lane, g.spared.rate = law.Spared, g.adaptive.rate
	g.lanes[law.Spared].Store(&g.spared)
	g.modes = []*mode{&g.strict, &g.spared, &g.adaptive}
	g.callStates.New = func() any {
		number := g.slots.nextStripe()
		return &callState{gate: g, stripe: &g.slots.stripes[number], stripeNumber: number}
	}
	g.Tick(nil)
	return g
}

// Enter decides on a call that will report back through its Permit.
func (g *Gate) Enter(c Call) (Permit, Verdict) { return g.EnterOn(nil, c) }

// EnterOn is Enter for a call that has a route, which no other Gate may be given.
// The route is not in Call, since keeping it would move the key to the heap too.
func (g *Gate) EnterOn(route *Route, c Call) (Permit, Verdict) {
	m := g.modeOf(&c)
	selective, streams := m.selective.Load(), route.ofLaw().HoldsStreams()
	if selective {
		m = g.laneMode(route.ofLaw().Lane())
	} else if m == &g.strict && !streams {
		// The strict limit is for the calls of all routes alike, but must know how long streams last.
		route = nil
	}
	var who caller
	if m.binds.Load() || c.Patience == Forever {
		who = g.shares.callerOf(&c)
		who.weight = route.ofLaw().Weight()
		if !c.Observe && c.Patience == 0 && g.isUnder(max(m.queueCutoff.Load(), g.rateCutoff(m)), who) {
			g.countShed(m, c.Disposition(), who.priority)
			return Permit{}, Shed
		}
	} else if !selective && !streams && g.callsToTime.Load() <= 0 {
		t := g.callStates.Get().(*callState)
		t.take(c.priority())
		return t.permit(), Admitted
	}
	t := g.callStates.Get().(*callState)
	t.route, t.flow = route, nil
	return g.enterLocked(t, &c, m, who)
}

func (g *Gate) isUnder(cutoff uint32, who caller) bool {
	return cutoff > 0 && uint32(g.shares.rank(who)) < cutoff
}

// rateCutoff returns m.rateCutoff. Only a Tick lowers that, so a sample of calls
// checks that ticks still come: a loop that is blocked on a log or a signal must
// not get every call shed.
func (g *Gate) rateCutoff(m *mode) uint32 {
	cutoff := m.rateCutoff.Load()
	if cutoff != 0 && rand.Uint32()%16 == 0 && g.tickIsLate(g.clock.peek()) {
		m.rateCutoff.Store(0)
		return 0
	}
	return cutoff
}

func (g *Gate) tickIsLate(now time.Duration) bool {
	return now > time.Duration(g.tickDue.Load())+idleAfter
}

// newAdmissionLocked ranks a call if m's limits bind. who is unknown if they
// began to bind after the caller checked.
func (g *Gate) newAdmissionLocked(c *Call, m *mode, who caller) admission {
	if m.limits.Cause == law.Open && c.Patience != Forever {
		return admission{mode: m, caller: caller{priority: c.priority()}}
	}
	if !who.known {
		who = g.shares.callerOf(c)
	}
	return admission{mode: m, caller: who, rank: g.shares.rank(who)}
}

func (g *Gate) enterLocked(t *callState, c *Call, m *mode, who caller) (Permit, Verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	t.admission, t.disposition, t.patience = g.newAdmissionLocked(c, m, who), c.Disposition(), c.Patience
	now := g.clock.nowLocked()
	if m.limits.Pacing && g.tickIsLate(now) {
		// Only a Tick ends this, and a loop that is blocked must not get every call shed.
		m.limits.Pacing = false
		g.serveQueuesLocked(now)
	}
	if t.route != nil {
		g.tallyLocked(t.route)
	}
	inFlight := g.inFlightLocked(m)
	if m.hasRoom(inFlight) && (m.backlog.length > 0 || g.outrankedLocked(t.rank)) {
		// A slot has just come free, and a call that goes before this one waits.
		g.serveQueuesLocked(now)
		inFlight = g.inFlightLocked(m)
	}
	room := m.hasRoom(inFlight) || m.letsPass(t.caller, inFlight)
	if c.Patience == Forever && !c.Observe && g.startsSlowlyLocked(m) {
		room = false
	}
	switch {
	case room && g.takeRateLocked(&t.admission, now):
		g.admitLocked(t, now, inFlight)
		return t.permit(), Admitted
	case c.Observe:
		g.countShed(m, t.disposition, t.caller.priority)
		g.admitLocked(t, now, inFlight)
		return t.permit(), WouldShed
	case c.Patience > 0:
		if g.joinBacklogLocked(t, now) {
			return t.permit(), Queued
		}
	case !room && t.rank >= m.queue.cutoff():
		g.enqueueLocked(t, now)
		return t.permit(), Queued
	}
	g.countShed(m, t.disposition, t.caller.priority)
	g.callStates.Put(t)
	return Permit{}, Shed
}

// EnterWithoutFeedback decides on a call that will not report back. It takes no
// slot, counts as a success at once, and is bound only by the brake or by
// strict mode.
func (g *Gate) EnterWithoutFeedback(c Call) Verdict {
	m, refused := g.modeOf(&c), false
	if m.bindsAll.Load() {
		who := g.shares.callerOf(&c)
		refused = g.isUnder(g.rateCutoff(m), who) || !g.enterWithoutFeedbackLocked(&c, m, who)
	} else if g.ticks.idle.Load() {
		refused = !g.enterWithoutFeedbackLocked(&c, m, caller{})
	}
	verdict := Admitted
	if refused {
		g.shed[c.Disposition()][c.priority()].Inc()
		if !c.Observe {
			return Shed
		}
		verdict = WouldShed
	}
	g.noFeedback[c.priority()].Inc()
	return verdict
}

func (g *Gate) enterWithoutFeedbackLocked(c *Call, m *mode, who caller) (admitted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wakeLocked()
	if !m.limits.BindsAll {
		return true
	}
	admission := g.newAdmissionLocked(c, m, who)
	admission.noFeedback = true
	return g.takeRateLocked(&admission, g.clock.nowLocked())
}

// Nest returns a Permit for a call made inside one that holds a slot. It takes
// no slot and counts for nothing, but is done only once, like any other.
func (g *Gate) Nest() Permit { return g.callStates.Get().(*callState).permit() }

// RetryAfter is how long a call that was just shed should stay away.
func (g *Gate) RetryAfter() time.Duration { return time.Duration(g.retryAfter.Load()) }

// takeRateLocked takes a token for a call from each rate limit that binds it, and
// counts the call against its key's share. The adaptive mode's rate is the whole
// pool's capacity, so strict calls take from it too.
func (g *Gate) takeRateLocked(c *admission, now time.Duration) bool {
	if c.mode.limits.Cause == law.Open {
		return true
	}
	wait, ok := c.mode.rate.take(now, c.rank, !c.mode.queue.drain.standing)
	pool := &g.adaptive
	pooled := c.mode.lane > 0 || pool.limits.Cause != law.Open && (!c.noFeedback || pool.limits.BindsAll)
	if ok && pooled && c.mode == &g.strict {
		if wait, ok = pool.rate.take(now, c.rank, !pool.queue.drain.standing); !ok {
			c.mode.rate.refund(now)
		}
	}
	if !ok {
		// The cutoff sheds this rank until the next Tick, even if a token comes sooner.
		g.retryAfter.Store(int64(wait + TickInterval))
		if !g.tickIsLate(now) {
			c.mode.rateCutoff.Store(max(c.mode.rateCutoff.Load(), uint32(c.rank)+1))
		}
		return false
	}
	c.charged = pooled
	g.shares.admit(c.caller)
	return true
}

func (g *Gate) admitLocked(t *callState, now time.Duration, inFlight int) {
	t.take(t.caller.priority)
	t.since, t.tracked = now, true
	if t.flow != nil {
		t.estimate = t.flow.serve(max(1, g.shares.busyTime))
	}
	if t.patience > 0 {
		g.slowStart.begin(now, t.mode.limits.Concurrency > 0)
	}
	if t.caller.known {
		t.mode.admittedRanks.add(t.rank)
	}
	if t.route != nil {
		g.countStartLocked(t)
	}
	if g.callsToTime.Load() > 0 {
		g.callsToTime.Add(-1)
		t.concurrency = inFlight + 1
		t.timing = g.timings.start(now, t.concurrency, t.route.ofLaw())
	}
}
