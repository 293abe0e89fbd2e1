package adaptive_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

func TestThresholdIsBetaTimesMaxSuccessQPSOverAlpha(t *testing.T) {
	for _, c := range []struct{ alpha, beta, minQPS, maxQPS, about float64 }{
		{adaptive.DefaultAlpha, adaptive.DefaultBeta, adaptive.DefaultMinQPS, 0, 300},
		{0.3, 1.7, 10, 0, 1133},
		{1, 1.05, 10, 5000, 210},
		{0.8, 1.2, 1000, 0, 1000},
		{0.8, 1.2, 10, 50, 50},
	} {
		bubble(t, fmt.Sprint(c), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithAlpha(c.alpha), adaptive.WithBeta(c.beta), adaptive.WithMinQPS(c.minQPS), adaptive.WithMaxQPS(c.maxQPS))
			equal(t, "threshold at the start", l.Status().Threshold, c.minQPS)
			for range 12 {
				equal(t, "served", offer(l, 200, 250*time.Millisecond, instantly).served, 50)
				s := l.Status()
				want := max(c.beta*s.MaxSuccessQPS/c.alpha, c.minQPS)
				if c.maxQPS > 0 {
					want = min(want, c.maxQPS)
				}
				equal(t, "threshold", s.Threshold, want)
				equal(t, "rate", s.Rate, s.Threshold*s.Brake)
			}
			between(t, "maxSuccessQPS", l.Status().MaxSuccessQPS, 190, 220)
			between(t, "threshold", l.Status().Threshold, 0.95*c.about, 1.1*c.about)
		})
	}
}

func TestOnlySuccessesRaiseMaxSuccessQPS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, fragile())
		trip(t, l, search().Resource)
		for i := range 300 {
			got, err := adaptive.Do(t.Context(), l, search(), succeed, cached)
			is(t, err, nil)
			equal(t, "answer", got, "cached")
			_, _ = call(l, adaptive.Request{Resource: "/ignored"}, adaptive.Ignored)
			_, _ = call(l, adaptive.Request{Resource: fmt.Sprint("failed-", i)}, adaptive.Failure)
			time.Sleep(10 * time.Millisecond)
		}
		equal(t, "maxSuccessQPS", l.Status().MaxSuccessQPS, 0)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 604, CutOff: 300, Failed: 304, Ignored: 300})
	})
}

func TestStrictModeHoldsTheRateToTheThreshold(t *testing.T) {
	for _, qps := range []float64{0.5, 10, 100} {
		bubble(t, fmt.Sprint(qps), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(qps), adaptive.WithMaxQPS(qps))
			got := offer(l, 250, 10*time.Second, instantly)
			between(t, "served in 10 s", float64(got.served), 0.9*10*qps, 1.02*10*qps+1)
			equal(t, "refused", got.refused, got.offered-got.served)
		})
	}
}

func TestStrictModeHoldsCallsThatDoNotReportBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict))
		for range 25 {
			d, _ := l.Allow(t.Context(), search())
			d.Done(adaptive.Failure)
		}
		equal(t, "calls", l.Status().Calls, adaptive.Calls{Admitted: 10, Succeeded: 10, Shed: 15})
		equal(t, "in flight", l.Status().InFlight, 0)
	})
}

func TestStrictModeGrowsFromMinQPSByTheHeadroom(t *testing.T) {
	for _, c := range []struct{ alpha, beta float64 }{{0.8, 1.2}, {1, 1.2}} {
		bubble(t, fmt.Sprint(c), func(t *testing.T) {
			const minQPS, demand = 20, 400
			headroom := c.beta / c.alpha
			l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(minQPS), adaptive.WithAlpha(c.alpha), adaptive.WithBeta(c.beta))
			between(t, "served in the first second", offer(l, demand, time.Second, instantly).served, minQPS-2, 2*minQPS)

			// A sample window lasts at most a second.
			deadline := time.Now().Add(time.Duration(1.5*math.Log(demand/minQPS)/math.Log(headroom)) * time.Second)
			var steps []float64
			for threshold := l.Status().Threshold; threshold < 1.1*demand && time.Now().Before(deadline); {
				offer(l, demand, 50*time.Millisecond, instantly)
				if next := l.Status().Threshold; next != threshold {
					steps, threshold = append(steps, next/threshold), next
				}
			}
			if len(steps) < 3 {
				t.Fatalf("the threshold took the steps %v", steps)
			}
			slices.Sort(steps)
			between(t, "the median step", steps[len(steps)/2], 0.95*headroom, 1.05*headroom)
			// The tokens that the bucket has saved can double one window's count.
			between(t, "the largest step", slices.Max(steps), 1, 2.2*headroom)
			offer(l, demand, time.Second, instantly)
			equal(t, "served in the end", offer(l, demand, time.Second, instantly).served, demand)
		})
	}
}

func TestARetryAfterRetryAfterPasses(t *testing.T) {
	for _, qps := range []float64{0.1, 0.5, 1, 2.5, 10, 37, 400} {
		bubble(t, fmt.Sprint(qps), func(t *testing.T) {
			l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(qps), adaptive.WithMaxQPS(qps))
			for i := range 40 {
				refusal := spendRate(t, l)
				between(t, "RetryAfter", refusal.RetryAfter, 1, time.Duration(max(1, 1/qps)*1.2*float64(time.Second)))
				time.Sleep(refusal.RetryAfter)
				synctest.Wait()
				_, err := call(l, search(), adaptive.Success)
				is(t, err, nil)
				time.Sleep(time.Duration(i%5) * 37 * time.Millisecond)
			}
		})
	}
}

func TestRetryAfterIsPositiveAtARateThatNeverRefills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(1e-300))
		between(t, "RetryAfter", spendRate(t, l).RetryAfter, time.Hour, 48*time.Hour)
	})
}

func TestLoadThatMayBeAnyonesIsShownAndShedsNothing(t *testing.T) {
	for _, mode := range []adaptive.Mode{adaptive.Adaptive, adaptive.Strict, adaptive.Lenient, adaptive.Observe} {
		for _, unattributed := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				var source script
				l := newLimiter(t, adaptive.WithMode(mode), adaptive.WithSignals(&source), adaptive.WithMinQPS(400))
				for i := range 800 {
					if i == 200 {
						source.set(signals.Reading{CPU: known(1), Memory: known(0.99), Goroutines: known(1e5), Unattributed: unattributed})
					}
					_, _ = l.Allow(t.Context(), search())
					time.Sleep(10*time.Millisecond + 1009)
				}
				s := l.Status()
				equal(t, mode.String()+": nothing was shed", s.Calls.Shed == 0, unattributed)
				equal(t, "memory", s.Memory, known(0.99))
				equal(t, "Unattributed", s.Unattributed, unattributed)
			})
		}
	}
}

func TestStrictModeBrakesOnEachSignalAndRecovers(t *testing.T) {
	for signal, reading := range map[string]signals.Reading{
		"cpu":        {CPU: known(0.6)},
		"memory":     {Memory: known(0.6)},
		"goroutines": {Goroutines: known(600)},
	} {
		bubble(t, signal, func(t *testing.T) {
			var source script
			l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithSignals(&source), adaptive.WithMinQPS(200),
				adaptive.WithMaxCPU(0.5), adaptive.WithMaxMemory(0.5), adaptive.WithMaxGoroutines(500))
			equal(t, "served before", offer(l, 100, time.Second, instantly).served, 100)
			source.set(reading)
			offer(l, 100, 3*time.Second, instantly)
			between(t, "served under pressure", offer(l, 100, time.Second, instantly).served, 1, 50)
			between(t, "brake", l.Status().Brake, 1e-6, 0.5)

			source.reading.Store(nil)
			offer(l, 100, 15*time.Second, instantly)
			equal(t, "served after", offer(l, 100, time.Second, instantly).served, 100)
			equal(t, "brake", l.Status().Brake, 1)
		})
	}
}
