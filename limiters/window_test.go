package limiters_test

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

func TestLowerLimitAppliesToThisWindow(t *testing.T) {
	w := must(limiters.NewFixedWindow(10, time.Second))
	w.TakeAt(at(0), 3)
	equal(t, "SetLimit", w.SetLimit(5), nil)
	equal(t, "passed", admitted(w, at(0), 10), 2)
}

func TestFixedWindowEndsAtMidnightUTC(t *testing.T) {
	w := must(limiters.NewFixedWindow(1, day))
	now := time.Date(2031, 5, 6, 4, 0, 0, 0, time.FixedZone("", 5*3600+1800))
	w.TakeAt(now, 1)
	equal(t, "RetryAfter", w.TakeAt(now, 1).RetryAfter, 90*time.Minute)
}

func TestPreviousWindowIsWeighed(t *testing.T) {
	w := must(limiters.NewSlidingWindow(100, time.Minute, 1))
	equal(t, "at 30 s", admitted(w, at(30*time.Second), 80), 80)
	equal(t, "first at 75 s", w.TakeAt(at(75*time.Second), 1), limiters.Result{OK: true, Remaining: 39})
	equal(t, "others at 75 s", admitted(w, at(75*time.Second), 99), 39)
	equal(t, "at 200 s", admitted(w, at(200*time.Second), 100), 100)
}

func TestCallsAtOneInstantAllCountAndRefusalsDoNot(t *testing.T) {
	w := must(limiters.NewSlidingWindow(5, 10*time.Second, 1000))
	equal(t, "at once", admitted(w, at(0), 20), 5)
	for now := time.Second; now < 10*time.Second; now += time.Second {
		equal(t, "at "+now.String(), admitted(w, at(now), 1), 0)
	}
	equal(t, "once their sub-window has slid out", admitted(w, at(10*time.Second+10*ms), 20), 5)
}

func TestRefundFromAnEarlierWindowFreesNothing(t *testing.T) {
	for _, w := range []timed{must(limiters.NewFixedWindow(5, time.Second)), must(limiters.NewSlidingWindow(5, time.Second, 2))} {
		w.TakeAt(at(0), 2)
		w.TakeAt(at(2*time.Second), 5)
		w.RefundAt(at(0), 2)
		equal(t, "passed", admitted(w, at(2*time.Second), 5), 0)
	}
}

func TestSlidingRefundFindsItsSubWindow(t *testing.T) {
	w := must(limiters.NewSlidingWindow(5, time.Second, 10))
	w.TakeAt(at(99*ms), 2)
	w.TakeAt(at(100*ms), 1)
	w.RefundAt(at(99*ms), 2)
	equal(t, "after the window moved on", w.TakeAt(at(100*ms), 0).Remaining, 4)
	w.TakeAt(at(99*ms), 3)
	w.RefundAt(at(99*ms), 3)
	equal(t, "after a take out of order", w.TakeAt(at(100*ms), 0).Remaining, 4)
}
