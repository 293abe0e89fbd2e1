package adaptive_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
)

func each[T float64 | int | time.Duration | adaptive.Mode](with func(T) adaptive.Option, values ...T) (options []adaptive.Option) {
	for _, value := range values {
		options = append(options, with(value))
	}
	return options
}

func TestBadOptionsAreNamed(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for name, options := range map[string][]adaptive.Option{
		"alpha":          each(adaptive.WithAlpha, 0, -0.5, 1.01, nan, inf),
		"beta":           each(adaptive.WithBeta, 1, 0, -2, nan, inf),
		"mode":           each(adaptive.WithMode, adaptive.Observe+1, 255),
		"min-qps":        each(adaptive.WithMinQPS, 0, -1, 2e9, nan, inf),
		"max-qps":        each(adaptive.WithMaxQPS, -1, adaptive.DefaultMinQPS-1, 2e9, nan, inf),
		"max-delay":      each(adaptive.WithMaxDelay, 0, -time.Second, time.Microsecond, time.Hour),
		"max-cpu":        each(adaptive.WithMaxCPU, 0, -1, 90, nan, inf),
		"max-memory":     each(adaptive.WithMaxMemory, 0, -1, 90, nan, inf),
		"max-goroutines": each(adaptive.WithMaxGoroutines, 0, -1),
		"max-fallbacks":  each(adaptive.WithMaxFallbacks, 0, -1),
		"lease-timeout":  each(adaptive.WithLeaseTimeout, 0, -time.Second),
		"FailureRatio":   {adaptive.WithBreaker(breaker.Settings{FailureRatio: nan})},
		"OpenFor":        {adaptive.WithBreaker(breaker.Settings{OpenFor: -time.Second})},
	} {
		for i, option := range options {
			if l, err := adaptive.New(option); l != nil || err == nil || !strings.Contains(err.Error(), ": "+name+" is ") {
				t.Errorf("bad %s number %d: error = %v", name, i, err)
			}
		}
	}
}

func TestEveryBadOptionIsReportedWithItsValueAndTheFix(t *testing.T) {
	_, err := adaptive.New(adaptive.WithAlpha(1.5), adaptive.WithBeta(0.9))
	if err == nil {
		t.Fatal("no error")
	}
	equal(t, "error", err.Error(), "adaptive: alpha is 1.5, and must be above 0 and at most 1\n"+
		"adaptive: beta is 0.9, and must be a finite number above 1")
}

func TestExtremeOptionsStillServe(t *testing.T) {
	for name, options := range map[string][]adaptive.Option{
		"nil":           {nil, adaptive.WithLogger(nil)},
		"vast headroom": {adaptive.WithAlpha(math.SmallestNonzeroFloat64), adaptive.WithBeta(math.MaxFloat64)},
		"no headroom":   {adaptive.WithAlpha(1), adaptive.WithBeta(math.Nextafter(1, 2))},
		"highest rate":  {adaptive.WithMinQPS(1e9), adaptive.WithMaxQPS(1e9), adaptive.WithMaxDelay(time.Minute)},
		"longest lease": {adaptive.WithLeaseTimeout(math.MaxInt64), adaptive.WithMaxGoroutines(math.MaxInt)},
		"shortest":      {adaptive.WithLeaseTimeout(1), adaptive.WithMaxDelay(time.Millisecond)},
	} {
		bubble(t, name, func(t *testing.T) {
			l := newLimiter(t, append(options, adaptive.WithMode(adaptive.Strict))...)
			equal(t, "served", offer(l, 5, 5*time.Second, func() { time.Sleep(50 * time.Millisecond) }).served, 25)
			between(t, "threshold", l.Status().Threshold, adaptive.DefaultMinQPS, 1e9)
		})
	}
}

func TestBadRequestsAreNamedAndChargedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(1), fragile())
		long := func(limit int) string { return strings.Repeat("x", limit+1) }
		for want, r := range map[string]adaptive.Request{
			"resource is 8193 bytes":       {Resource: long(adaptive.MaxResourceBytes)},
			"key is 1025 bytes":            {Key: long(adaptive.MaxKeyBytes)},
			"cost is -1":                   {Cost: -1},
			"cost is 1000000001":           {Cost: adaptive.MaxCost + 1},
			"priority is -2":               {Priority: adaptive.Low - 1},
			"priority is 3":                {Priority: adaptive.Critical + 1},
			"33 labels":                    {Labels: slices.Repeat([]adaptive.Label{{Name: "a"}}, adaptive.MaxLabels+1)},
			"a label has no name":          {Labels: []adaptive.Label{{Value: "eu"}}},
			"a label's name is 1025 bytes": {Labels: []adaptive.Label{{Name: long(adaptive.MaxLabelBytes)}}},
			`label "a\n" is 1025 bytes`:    {Labels: []adaptive.Label{{Name: "a\n", Value: long(adaptive.MaxLabelBytes)}}},
		} {
			d, admitErr := call(l, r, adaptive.Failure)
			_, allowErr := l.Allow(t.Context(), r)
			_, doErr := adaptive.Do(t.Context(), l, r, succeed, cached)
			for _, err := range []error{admitErr, allowErr, doErr} {
				if is(t, err, adaptive.ErrInvalidRequest); !strings.Contains(err.Error(), want) {
					t.Errorf("error %q lacks %q", err, want)
				}
			}
			equal(t, "Degrade", d.Degrade, false)
		}
		equal(t, "calls", l.Status().Calls, adaptive.Calls{})

		// The only token is still there for the largest request that is valid.
		text := strings.Repeat("x", adaptive.MaxLabelBytes)
		admit(t.Context(), t, l, adaptive.Request{
			Resource: strings.Repeat("x", adaptive.MaxResourceBytes),
			Key:      strings.Repeat("x", adaptive.MaxKeyBytes),
			Priority: adaptive.Critical,
			Cost:     adaptive.MaxCost,
			Labels:   slices.Repeat([]adaptive.Label{{Name: text, Value: text}}, adaptive.MaxLabels),
		})
	})
}

func TestAnEndedContextIsChargedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := adaptive.Do(ctx, l, search(), succeed, cached)
		is(t, err, context.Canceled)
		equal(t, "calls", l.Status().Calls, adaptive.Calls{})
	})
}

func TestModesAndPrioritiesAreReadAndWrittenByName(t *testing.T) {
	for name, want := range map[string]adaptive.Mode{
		"adaptive": adaptive.Adaptive, "strict": adaptive.Strict, "lenient": adaptive.Lenient, "observe": adaptive.Observe,
	} {
		checkName(t, name, want)
	}
	for name, want := range map[string]adaptive.Priority{
		"low": adaptive.Low, "normal": 0, "high": adaptive.High, "critical": adaptive.Critical,
	} {
		checkName(t, name, want)
	}
	equal(t, "an unknown priority", adaptive.Priority(9).String(), "Priority(9)")
}

func checkName[T adaptive.Mode | adaptive.Priority, P interface {
	*T
	MarshalText() ([]byte, error)
	UnmarshalText([]byte) error
}](t *testing.T, name string, want T) {
	t.Helper()
	var got T
	is(t, P(&got).UnmarshalText([]byte(strings.ToUpper(name))), nil)
	err := P(&got).UnmarshalText([]byte("urgent"))
	if err == nil || !strings.Contains(err.Error(), `"urgent"`) || !strings.Contains(err.Error(), name) {
		t.Errorf("error = %v, want one with the bad name and the good ones", err)
	}
	equal(t, name, got, want)
	text, err := P(&got).MarshalText()
	is(t, err, nil)
	equal(t, "text", string(text), name)
}
