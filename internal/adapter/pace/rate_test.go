package pace

import (
	"testing"
	"time"
)

// refusedAt is the refusal of a call that was sent at the given time to a server nearby.
func refusedAt(at time.Duration) refusal { return refusal{attempt: attempt{at: at}, now: at + ms} }

// settledAt returns a rateLimit whose last run was at the given rate.
func settledAt(rate float64) *rateLimit {
	return &rateLimit{curve: curve{rate: rate, ceiling: rate, span: callsPerRefusal}, latest: estimate{rate: rate}, cost: 1, planned: true}
}

func TestASearchIsBoundedInEachStep(t *testing.T) {
	for name, c := range map[string]struct {
		limit   rateLimit
		calls   int
		pressed bool
		most    float64
	}{
		"one call":                  {rateLimit{}, 1, true, 115},
		"the calls of a round trip": {rateLimit{roundTrip: 200 * ms}, 20, true, 200},
		"the calls of a pause":      {rateLimit{asked: time.Second}, 100, true, 200},
		"calls that were not held":  {rateLimit{}, 100, false, 100},
	} {
		c.limit.curve = searchFrom(100)
		for range c.calls {
			c.limit.accept(attempt{pressed: c.pressed})
		}
		if c.limit.rate > c.most {
			t.Errorf("over %s the rate grew from 100 to %v, want at most %v", name, c.limit.rate, c.most)
		}
	}
}

func TestASearchThatIsNeverRefusedStopsSpacingCalls(t *testing.T) {
	l := rateLimit{curve: searchFrom(firstRate)}
	for range 100 {
		l.accept(attempt{pressed: true})
	}
	if l.interval() != 0 {
		t.Errorf("calls are still %v apart", l.interval())
	}
}

func TestAProbeWaitsForTheAnswerToTheLast(t *testing.T) {
	const trip = 150 * ms
	var l rateLimit
	l.begin(refusal{now: trip, metered: run{accepted: 500}})
	if l.take(time.Second); l.next < time.Second+trip {
		t.Errorf("the next probe goes after %v", l.next-time.Second)
	}
}

func TestAFirstPauseSaysLittleOfTheRate(t *testing.T) {
	var l rateLimit
	l.begin(refusal{wait: time.Second, metered: run{accepted: 1}})
	if l.take(time.Second); l.rate < firstRate {
		t.Errorf("the search starts at %v a second", l.rate)
	}
}

func TestAPauseCutsTheRateMoreAfterAShortRun(t *testing.T) {
	rateAfter := func(ran time.Duration) float64 {
		l, r := settledAt(100), refusedAt(ran)
		// From an estimate far higher, the first such fall would be taken for an outage.
		l.latest.rate, r.wait = 30, time.Second
		l.refused(r, run{accepted: int(100 * ran.Seconds())})
		return l.rate
	}
	if short, long := rateAfter(200*ms), rateAfter(time.Minute); short > 60 || long < 90 {
		t.Errorf("from 100 a second, the rate fell to %v after a short run and %v after a long one", short, long)
	}
}

func TestAnEstimateThatFellIsDoubtedMore(t *testing.T) {
	doubtAfter := func(previous float64) float64 {
		l := settledAt(100)
		l.latest.rate = previous
		l.refused(refusedAt(time.Second), run{accepted: 50})
		return l.doubt
	}
	if steady, fell := doubtAfter(50), doubtAfter(100); fell <= steady {
		t.Errorf("the doubt is %v after a fall, and %v after none", fell, steady)
	}
}

func TestASilenceLongerThanTheWindowReplacesIt(t *testing.T) {
	l := settledAt(100)
	l.latest.window = time.Second
	l.refused(refusedAt(6*time.Second), run{accepted: 600})
	l.refused(refusedAt(9*time.Second), run{})
	if l.take(10 * time.Second); l.latest.window != 10*time.Second {
		t.Errorf("the window is %v, want 10s", l.latest.window)
	}
}

func TestALullIsNoPartOfARun(t *testing.T) {
	e := estimator{mode: byRate, rate: *settledAt(100)}
	e.accept(e.send(0, false), ms)
	at := 20 * time.Second
	for range 100 {
		e.accept(e.send(at, false), at+ms)
		at += 10 * ms
	}
	if e.refused(refusal{attempt: e.send(at, false), now: at + ms}); e.rate.rate < 90 {
		t.Errorf("a run at 100 a second left the rate at %v", e.rate.rate)
	}
}

func TestAFastRateIsNotProbedMoreOftenThanTimersCanFollow(t *testing.T) {
	l := settledAt(5000)
	if l.refused(refusedAt(time.Second), run{accepted: 5000}); l.span < 500 {
		t.Errorf("the next refusal is due in %v calls", l.span)
	}
}

func TestARefusalThatOvertakesAnotherEndsNoRun(t *testing.T) {
	e := estimator{mode: byRate, rate: *settledAt(5000)}
	e.send(0, false)
	if e.refused(refusal{attempt: e.send(ms, false), now: 3 * ms / 2}); !e.rate.probing {
		t.Errorf("a call with no answer was counted as a run, at %v a second", e.rate.latest.rate)
	}
}
