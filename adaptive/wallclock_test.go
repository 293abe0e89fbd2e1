package adaptive

import (
	"log/slog"
	"testing"
	"time"
	"unsafe"

	"github.com/adaptived/adaptived/limiters"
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

// spent returns the bill of a call that its rule has no room for.
func spent(t *testing.T, rule Rule) *bill {
	l, err := New(WithLogger(slog.New(slog.DiscardHandler)), WithPolicy(Policy{Rules: []Rule{rule}}))
	if err != nil {
		t.Fatal(err)
	}
	l.Close() // so that the machine's load refuses no call
	for err == nil {
		_, err = l.Allow(t.Context(), Request{})
	}
	b := l.newBill()
	b.draw(l.config.Load(), []Request{{}}, nil)
	return b
}

func TestAStepOfTheWallClockNeitherFreesNorBlocksCalls(t *testing.T) {
	const period = 3650 * day
	for _, algorithm := range []Algorithm{TokenBucket, LeakyBucket, FixedWindow, SlidingWindow} {
		b, now := spent(t, Rule{Name: "r", Algorithm: algorithm, Limit: Per(2, period)}), time.Now()
		take := func(at time.Time) limiters.Result {
			b.take(t.Context(), at, route{})
			return b.local[0].Result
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
	stricter := Override{When: &Schedule{From: soon, To: (soon + 5*time.Hour) % day}, Limit: Per(2, time.Hour)}
	b := spent(t, Rule{Name: "r", Limit: Per(100, time.Hour), Overrides: []Override{stricter}})
	now := b.now
	b.take(t.Context(), now, route{})
	want := b.retryAfter(&b.items[0], false)
	for _, step := range []time.Duration{week, -week} {
		if b.now = stepped(t, now, step); b.retryAfter(&b.items[0], false) != want {
			t.Errorf("after a step of %v the wait is %v, want %v", step, b.retryAfter(&b.items[0], false), want)
		}
	}
}
