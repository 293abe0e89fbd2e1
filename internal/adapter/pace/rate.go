package pace

import "time"

const (
	// callsPerRefusal is what probing aims for: about 2.5% of calls refused.
	callsPerRefusal = 40
	// firstRate is where a search starts. From lower it would lose seconds at a fast
	// server, and from higher it would draw more refusals from a slow one.
	firstRate = 50
	// leastRate is a call in each longestGap.
	leastRate = float64(time.Second) / float64(longestGap)
	// At maxRate a pace would hold back nothing that a network does not, so calls go freely.
	maxRate = 50_000
	// A wait that pauseCalls would have fitted in is a pause, and no gap between two tokens.
	pauseCalls = 3
)

// run is calls that were accepted in a row.
type run struct {
	start    time.Duration
	accepted int
}

// endedRun is a run, and what has happened since a refusal ended it.
type endedRun struct {
	run
	// refusedAt is when the refused call was sent, and topRate the rate then.
	refusedAt time.Duration
	topRate   float64
	// refusedFor is from then until the last probe that was refused was sent, or 0 if none was.
	refusedFor time.Duration
	refusals   int
	// unpaced marks the run before pacing began, and paused one after which the server asked for a pause.
	unpaced, paused bool
}

// rateLimit follows a limit on calls in a time, and spaces calls evenly, as GCRA does.
//
// Its rate climbs a curve until a call is refused. It then sends single probes
// (probe.go) until one is accepted, and plans the next curve from what the run measured (plan.go).
type rateLimit struct {
	curve
	lastTurn, next time.Duration
	// roundTrip is the time that the last refusal took, and asked the wait that it asked for.
	roundTrip, asked time.Duration

	last endedRun
	// planned says that the curve takes account of all that has happened since last.
	planned bool
	// probing says that calls go one at a time, until one is accepted.
	probing bool

	// latest is from the last run, and changes until the next has ended. previous is from the one before.
	latest, previous estimate
	// cost is the mean number of refusals after a run.
	cost float64
}

func (l *rateLimit) interval() time.Duration {
	if l.rate >= maxRate {
		return 0
	}
	return duration(1 / l.rate)
}

// begin starts pacing at a refusal.
func (l *rateLimit) begin(r refusal) {
	*l = rateLimit{
		curve: searchFrom(firstRate), roundTrip: r.now - r.at, asked: r.wait, probing: true, cost: 1,
		last: endedRun{run: r.metered, refusedAt: r.at, unpaced: true, paused: r.wait > 0},
	}
	l.next = r.now + l.interval()
}

func (l *rateLimit) take(at time.Duration) {
	if !l.planned {
		l.plan(at)
	}
	if l.lastTurn, l.next = at, at+l.interval(); l.probing {
		// A probe that is not refused in two round trips is taken to be at work.
		l.next = max(l.next, at+2*l.roundTrip)
	}
}

func (l *rateLimit) accept(a attempt) {
	// A rate that holds no call back has not been tested.
	if a.pressed {
		// An overshoot goes unseen for a round trip, and may take several pauses to undo.
		l.grow(l.rate * max(l.roundTrip, l.asked).Seconds())
	}
	l.probing, l.next = false, l.lastTurn+l.interval()
}

// refused reacts to a refusal, and to the run that it ended, which may be empty.
func (l *rateLimit) refused(r refusal, ended run) {
	paused := r.wait > pauseCalls*l.interval()
	l.roundTrip, l.asked = r.now-r.at, r.wait
	if l.planned, l.probing = false, ended.accepted == 0; l.probing {
		l.last.refusals++
		l.last.refusedFor, l.last.paused = r.at-l.last.refusedAt, l.last.paused || paused
		l.next = l.nextProbe(r)
		return
	}
	if l.previous = l.latest; !l.last.unpaced {
		l.cost = (l.cost + float64(l.last.refusals)) / 2
	}
	l.last = endedRun{run: ended, refusedAt: r.at, topRate: l.rate, paused: paused, refusals: 1}
	if paused {
		// The next turn plans again, since the pause may be extended.
		l.plan(r.now + r.wait)
		l.planned, l.next = false, r.now
		return
	}
	l.plan(r.at)
	// The refused call took no token, so the next one is near.
	if l.next = l.lastTurn + l.interval(); l.lastTurn <= r.at {
		l.next = l.lastTurn + l.interval()/2
	}
}
