package quota

import (
	"testing"
	"time"
	"unsafe"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

const week = 7 * day

// stepped is what time.Now would have returned had the wall clock been set
// forward. Package time has no way to move one reading without the other.
func stepped(t *testing.T, now time.Time, step time.Duration) time.Time {
	const secondsShift = 30
	set := now
	*(*uint64)(unsafe.Pointer(&set)) += uint64(step/time.Second) << secondsShift
	if set.Sub(now) != 0 || set.Round(0).Sub(now) != step {
		t.Fatal("the layout of time.Time has changed")
	}
	return set
}

// spent returns the reservation of a call that the first of the limits has no room for.
func spent(t *testing.T, limits ...Limit) *Reservation {
	e, err := New(10, nil, time.Minute, nil)
	if err != nil {
		t.Fatal(err)
	}
	spec := limits[0].Spec
	rules := e.Compile([]Rule{{Name: "r", Algorithm: spec.Algorithm, Limits: limits, Periods: []time.Duration{spec.Period}}}, nil, false, new(RuleSet))
	for r := e.Begin(); ; {
		if a, _ := r.Reserve(t.Context(), Policy{Rules: &rules}, &Call{Requests: []Request{{}}}); a.Refused {
			return r
		}
	}
}

func per(algorithm ratelimit.Algorithm, count int, period time.Duration) Limit {
	return Limit{Spec: &ratelimit.Spec{Algorithm: algorithm, Limit: count, Period: period, Burst: count}}
}

func TestAStepOfTheWallClockNeitherFreesNorBlocksCalls(t *testing.T) {
	const period = 3650 * day
	for algorithm := ratelimit.TokenBucketAlgorithm; algorithm <= ratelimit.SlidingWindowAlgorithm; algorithm++ {
		r, now := spent(t, per(algorithm, 2, period)), time.Now()
		take := func(at time.Time) ratelimit.Result {
			r.charge(t.Context(), at, Options{})
			return r.local[0].Result
		}
		want := take(now)
		for _, step := range []time.Duration{2 * period, -2 * period, time.Second} {
			if got := take(stepped(t, now, step)); got != want || got.OK {
				t.Errorf("%v: after a step of %v the result is %+v, want %+v", algorithm, step, got, want)
			}
		}
		if !take(stepped(t, now.Add(want.RetryAfter), -2*period)).OK {
			t.Errorf("%v: a step back prolongs the refusal", algorithm)
		}
	}
}

func TestRetryAfterLooksAheadRightlyAfterAStepOfTheWallClock(t *testing.T) {
	soon := (time.Duration(time.Now().Unix())*time.Second + 30*time.Minute) % day
	override := per(ratelimit.SlidingWindowAlgorithm, 2, time.Hour)
	override.When = &Schedule{From: soon, To: (soon + 5*time.Hour) % day}
	r := spent(t, per(ratelimit.SlidingWindowAlgorithm, 100, time.Hour), override)
	now := r.now
	r.charge(t.Context(), now, Options{})
	want := r.retryAfter(&r.items[0], false)
	for _, step := range []time.Duration{week, -week} {
		if r.now = stepped(t, now, step); r.retryAfter(&r.items[0], false) != want {
			t.Errorf("after a step of %v the wait is %v, want %v", step, r.retryAfter(&r.items[0], false), want)
		}
	}
}
