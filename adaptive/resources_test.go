package adaptive_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

func withResources(resources ...adaptive.Resource) adaptive.Option {
	return adaptive.WithPolicy(adaptive.Policy{Resources: resources})
}

func patterns(p ...string) []string { return p }

func TestTheMostSpecificEntryApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{
			Rules: []adaptive.Rule{{Name: "low", Match: adaptive.Match{Priority: []adaptive.Priority{adaptive.Low}}, Limit: hourly(0)}},
			Resources: []adaptive.Resource{
				{Match: patterns("/*"), Priority: adaptive.Low},
				{Match: patterns("/pay*"), Priority: adaptive.High},
				{Match: patterns("/pay", "/ping/"), Exempt: true},
			},
		}))
		equal(t, "an ordinary path", passes(l, search(), 1), 0)
		equal(t, "with its own priority", passes(l, adaptive.Request{Resource: "/search", Priority: adaptive.High}, 1), 1)
		equal(t, "a payment", passes(l, adaptive.Request{Resource: "/pay/1"}, 1), 1)
		before := l.Status().Calls
		for _, exempt := range []string{"/pay", "/ping", "/ping/"} {
			d, err := call(l, adaptive.Request{Resource: exempt, Priority: adaptive.Low}, adaptive.Failure)
			is(t, err, nil)
			equal(t, "exempt", d.Exempt(), true)
			equal(t, "a probe that the policy names", l.ExemptsProbe(exempt, ""), false)
		}
		equal(t, "calls", l.Status().Calls, before)
		equal(t, "a probe that a pattern fits", l.ExemptsProbe("/healthz", ""), true)
	})
}

func TestAnEntrysResourcesShareABreakerThatSurvivesAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fallback := degrade.Response{Body: "[]"}
		policy := adaptive.Policy{Resources: []adaptive.Resource{
			{Match: patterns("/users/*"), Breaker: breaker.Settings{MinRequests: 2}, Fallback: &fallback},
			{Match: patterns("/pay"), Breaker: breaker.Settings{MinRequests: 2}, Fallback: &fallback, Mode: new(adaptive.Strict)},
			{Match: patterns("/flaky"), NoBreaker: true},
		}}
		l := newLimiter(t, adaptive.WithPolicy(policy))
		for i := range 100 {
			key := strconv.Itoa(i)
			_, _ = call(l, adaptive.Request{Resource: "/users/" + key, Key: key}, adaptive.Failure)
			_, _ = call(l, adaptive.Request{Resource: "/pay", Key: key}, adaptive.Failure)
			_, err := call(l, adaptive.Request{Resource: "/flaky", Key: key}, adaptive.Failure)
			is(t, err, nil)
		}
		is(t, l.SetPolicy(policy), nil)
		for resource, degrades := range map[string]bool{"/users/new": true, "/pay": false} {
			d, err := call(l, adaptive.Request{Resource: resource}, adaptive.Success)
			is(t, err, adaptive.ErrBreakerOpen)
			equal(t, "Degrade", d.Degrade, degrades)
			equal(t, "fallback", *d.Fallback(), fallback)
		}
		equal(t, "the breaker", stateOf(l, "/users/*"), breaker.Open)
	})
}

func TestAnIsolatedResourceHasALimitOfItsOwnEvenWhenNested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withResources(adaptive.Resource{Match: patterns("db"), Isolate: true, Mode: new(adaptive.Strict)}))
		served := 0
		for range 100 {
			_, _ = adaptive.Do(t.Context(), l, search(), func(ctx context.Context) (string, error) {
				if _, err := adaptive.Do(ctx, l, adaptive.Request{Resource: "db"}, succeed, nil); err == nil {
					served++
				}
				return "", nil
			}, nil)
		}
		between(t, "served by the database", served, 1, 30)
		status := l.Status()
		equal(t, "the process", status.Enforcing, false)
		equal(t, "shed by the database", status.Isolated[0].Shed, uint64(100-served))

		is(t, l.SetPolicy(adaptive.Policy{}), nil)
		time.Sleep(2 * time.Second)
		equal(t, "isolated", len(l.Status().Isolated), 0)
		equal(t, "the totals", l.Status().Calls, status.Calls)
	})
}

func TestACallOutlastsTheIsolatedResourceThatAReloadDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{"/search"}, Isolate: true}}}))
		d := admit(t.Context(), t, l, search())
		is(t, l.SetPolicy(adaptive.Policy{}), nil)
		time.Sleep(5 * time.Second)
		d.Done(adaptive.Failure)
		time.Sleep(5 * time.Second)
		equal(t, "the calls", l.Status().Calls, adaptive.Calls{Admitted: 1, Failed: 1})
	})
}

func TestDestinationsAreBoundedAndForgotten(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		const maxDestinations = 256
		for i := range maxDestinations + 50 {
			d, err := l.AdmitTo(t.Context(), "host"+strconv.Itoa(i), search())
			is(t, err, nil)
			d.Done(adaptive.Success)
		}
		isolated := l.Status().Isolated
		equal(t, "loops", len(isolated), maxDestinations+1)
		equal(t, "calls to the others", isolated[maxDestinations].Admitted, 50)
		time.Sleep(11 * time.Minute)
		equal(t, "loops", len(l.Status().Isolated), 0)
	})
}

func TestTuningBeatsAnOptionAndThatThePolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithAlpha(0.5),
			adaptive.WithPolicy(adaptive.Policy{Adaptive: adaptive.Tuning{Alpha: new(0.9), Beta: new(2.0)}}))
		settings := func() [2]float64 { return [2]float64{l.Status().Alpha, l.Status().Beta} }
		equal(t, "at first", settings(), [2]float64{0.5, 2})
		if l.Tune(adaptive.Tuning{Alpha: new(0.1), Beta: new(1.0)}, 0) == nil {
			t.Error("a beta of 1 was accepted")
		}
		equal(t, "after a bad tuning", settings(), [2]float64{0.5, 2})

		is(t, l.Tune(adaptive.Tuning{Alpha: new(0.1)}, time.Second), nil)
		is(t, l.Tune(adaptive.Tuning{Mode: new(adaptive.Strict)}, time.Minute), nil)
		is(t, l.SetPolicy(adaptive.Policy{}), nil)
		time.Sleep(59 * time.Second)
		equal(t, "tuned", settings(), [2]float64{0.1, adaptive.DefaultBeta})
		between(t, "passes while strict", passes(l, search(), 100), 1, 30)
		time.Sleep(2 * time.Second)
		equal(t, "expired", settings(), [2]float64{0.5, adaptive.DefaultBeta})
		equal(t, "passes", passes(l, search(), 100), 100)

		is(t, l.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, 0), nil)
		l.ResetTuning()
		equal(t, "mode", l.Mode(), adaptive.Adaptive)
		equal(t, "tuning", l.Status().Tuning, nil)
	})
}

func TestAPolicyLoadsThoughATunedBoundCrossesItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		bounds := func() [2]float64 { return [2]float64{l.Status().MinQPS, l.Status().MaxQPS} }
		is(t, l.Tune(adaptive.Tuning{MinQPS: new(40.0)}, time.Second), nil)
		is(t, l.SetPolicy(adaptive.Policy{Adaptive: adaptive.Tuning{MaxQPS: new(20.0)}}), nil)
		is(t, l.Tune(adaptive.Tuning{Beta: new(2.0)}, time.Second), nil)
		equal(t, "tuned", bounds(), [2]float64{40, 40})
		time.Sleep(2 * time.Second)
		equal(t, "expired", bounds(), [2]float64{adaptive.DefaultMinQPS, 20})
	})
}
