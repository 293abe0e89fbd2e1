package adaptiveadmin

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/signals"
)

// offer makes calls at an even rate, none at the very moment of a sample.
func offer(perSecond, seconds int, call func(i int)) {
	gap := time.Second / time.Duration(perSecond)
	var calls sync.WaitGroup
	for i := range perSecond * seconds {
		time.Sleep(gap / 2)
		calls.Go(func() { call(i) })
		time.Sleep(gap / 2)
	}
	calls.Wait()
	synctest.Wait()
}

func quota(name string, perSecond float64) adaptive.Policy {
	return adaptive.Policy{Rules: []adaptive.Rule{{Name: name, Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(perSecond, time.Second)}}}
}

func TestWhatIsShownOfTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		option  adaptive.Option
		outcome adaptive.Outcome
		want    []string
	}{
		"healthy": {nil, adaptive.Success, []string{
			"Admitting every call: there is no sign of overload at 100/s.", "Offered 100/s Admitted 100/s Successful 100/s",
			"Memory Now 25% Max 90%", "CPU Max 95% Cannot be read", "all closed", "The policy has no rules.",
		}},
		"limited": {adaptive.WithPolicy(quota("search", 25)), adaptive.Success, []string{
			"Limiting 75% of calls: the rule “search” has no room for them.", "Offered 100/s Admitted 25/s", "last minute search 375",
		}},
		"observed": {adaptive.WithPolicy(adaptive.Policy{Adaptive: adaptive.Tuning{Mode: new(adaptive.Observe)}, Rules: quota("search", 25).Rules}), adaptive.Success, []string{
			"Only observing, but would limit 75% of calls:", "Offered 100/s Admitted 100/s",
		}},
		"failing": {adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{"*"}, NoBreaker: true}}}), adaptive.Failure, []string{
			"100% of admitted calls fail: that is 100/s",
		}},
		"broken": {nil, adaptive.Failure, []string{"Refusing 100% of calls: “/pay” keeps failing, so its breaker is open.", "/pay open", "0/s none admitted"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHandler(t, "", c.option)
				wantIn(t, h.shown(), "Starting:")
				offer(100, 5, func(i int) { h.call(t, adaptive.Request{Resource: "/pay", Key: fmt.Sprint(i % 20)}, c.outcome) })
				wantIn(t, h.shown(), c.want...)
				time.Sleep(4 * time.Second)
				wantIn(t, h.shown(), "Idle: no calls are arriving.")
			})
		})
	}
}

func TestAnOverloadIsExplained(t *testing.T) {
	for isolate, want := range map[bool][]string{
		false: {"% of calls: the service is overloaded by “/report”; in all, ", "/s arrive and "},
		true:  {"% of calls: at “/report”, calls queue up in the service.", "Isolated resources", "/report queueing", "/report overloads", "the sum of 2 loops", "in force in 1 of 2 loops"},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHandler(t, "", adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{"/report"}, Isolate: isolate}}}))
			work := h.service(t, adaptive.Request{Resource: "/report", Key: "crawler"})
			offer(100, 5, work)
			offer(500, 8, work)
			wantIn(t, h.shown(), append(want, "Shedding ", "last minute crawler")...)
			r := h.view()
			if best, successes := r.last(1)[0].loops.best, meanTraffic(r.last(recentSamples)).succeeded; best < 0.95*successes {
				t.Errorf("%v/s succeed beside a best rate of %v/s", successes, best)
			}
		})
	}
}

func TestEachCauseIsPutInWords(t *testing.T) {
	known := func(v float64) signals.Value { return signals.Value{Value: v, Known: true} }
	for cause, want := range map[string]string{
		"stalled": "hardly any come back", "cpu": "CPU, now at 99% against a maximum of 95%", "memory": "memory, now at 93% against a maximum of 90%",
		"goroutines": "goroutines, now at 12k against a maximum of 10k", "strict": "strict mode allows 40/s, and 3 at once", "": "found no free slot",
	} {
		loop := bottleneck{LoopStatus: adaptive.LoopStatus{Cause: cause, Rate: 40, ConcurrencyLimit: 3}}
		r := record{samples: []sample{{traffic: traffic{offered: 1000, refused: byLayer{byOverload: 999}}, bottleneck: loop}}, status: &adaptive.Status{
			CPU: known(0.99), Memory: known(0.8), MemoryAhead: known(0.93), Goroutines: known(12000), MaxCPU: 0.95, MaxMemory: 0.9, MaxGoroutines: 10000,
		}}
		wantIn(t, fmt.Sprint(r.findings()[0]), "Shedding over 99% of calls", want)
	}
}

func TestWhomItRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := quota("batch", 0)
		p.Rules[0].Match.Key = []string{"crawler"}
		h := newHandler(t, "", adaptive.WithPolicy(p))
		offer(100, 4, func(i int) {
			h.call(t, [...]adaptive.Request{{Key: "crawler", Priority: adaptive.Low}, {Priority: adaptive.Low}, {Priority: adaptive.Critical}, {}}[i%4], adaptive.Success)
		})
		wantIn(t, h.shown(), "Calls refused, by priority: low 50%, normal 0%, critical 0%. The key most often refused is “crawler”.")
		if time.Sleep(4500 * time.Millisecond); strings.Contains(h.shown(), "most often") {
			t.Error("the key is still named when nothing is refused")
		}
	})
}

func TestANameCannotRewriteTheSummary(t *testing.T) {
	for name, want := range map[string]string{
		"/a\u202e\n” is fine":    "“/a\ufffd\ufffd\ufffd is fine”",
		strings.Repeat("é", 200): "“" + strings.Repeat("é", longestName) + "…”",
	} {
		r := record{samples: []sample{{traffic: traffic{offered: 1, refused: byLayer{byBreaker: 1}}}}, status: &adaptive.Status{Breakers: []breaker.Status{{Resource: name}}}}
		wantIn(t, r.findings()[0].Detail, want)
	}
}

func TestAThresholdAboveTheTrafficIsNotGivenAsTheCause(t *testing.T) {
	for offered, want := range map[float64]string{900: "not reached", 1100: "in force"} {
		r := record{samples: []sample{{traffic: traffic{offered: offered}, loops: loopSum{count: 1, enforcing: 1, threshold: 1000, rate: 1000}}}, status: new(adaptive.Status)}
		wantIn(t, fmt.Sprint(r.tiles()), "{Threshold 1k/s "+want+"}")
	}
}

func TestTroubleIsShownWhileItLasts(t *testing.T) {
	h := newHandler(t, "")
	_ = h.limiter.Reload(func() (adaptive.Policy, error) { return adaptive.Policy{}, errors.New("line 3: <limit> is missing") })
	wantIn(t, h.shown(), "The policy was not reloaded", "line 3: <limit> is missing")
	if err := h.limiter.SetPolicy(adaptive.Policy{}); err != nil || strings.Contains(h.shown(), "not reloaded") || strings.Contains(h.shown(), "Redis") {
		t.Errorf("after a good reload: %v, %s", err, h.shown())
	}

	r := h.history.view()
	r.samples = []sample{{}}
	r.status = &adaptive.Status{SignalError: "pid 7: not running", Store: &keytable.StoreStatus{Address: "cache:6379", Error: "connection refused"}}
	page := answer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { h.page().serveLive(w, r) }), localRequest(http.MethodGet, "/live", ""))
	wantIn(t, page.Body.String(), "Redis is out of reach at cache:6379", "connection refused", "A load signal is missing", "pid 7: not running")
}

func TestChangesFromEverySourceAreMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "")
		answer(h, localRequest(http.MethodPut, "/tuning", `{"mode":"observe"}`))
		answer(h, localRequest(http.MethodDelete, "/tuning", ""))
		err := h.limiter.Tune(adaptive.Tuning{Alpha: new(0.5)}, 2500*time.Millisecond)
		time.Sleep(4500 * time.Millisecond)
		if err := errors.Join(err, h.limiter.SetPolicy(adaptive.Policy{Adaptive: adaptive.Tuning{Beta: new(3.0)}})); err != nil {
			t.Fatal(err)
		}
		time.Sleep(1500 * time.Millisecond)
		live := h.history.view().live()
		wantIn(t, fmt.Sprint(live.Rates.Marks), "[{observe -6} {adaptive -6} {α 0.5 -5} {α 0.8 -3} {β 3, new policy -1}]")
		wantIn(t, fmt.Sprint(live.Signals[1].Marks), "[{ -6} { -6} { -5} { -3} { -1}]")
	})
}

func TestTheHistoryIsBoundedAndEndsAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "", adaptive.WithPolicy(quota("closed", 0)))
		h.call(t, adaptive.Request{}, adaptive.Success)
		offer(1, 2*maxSamples, func(i int) { _ = h.limiter.Tune(adaptive.Tuning{Beta: new(float64(2 + i))}, 0) })
		h.Close()
		time.Sleep(time.Minute)
		r := h.history.view()
		if len(r.samples) != maxSamples || len(r.changes) != maxChanges || time.Since(r.samples[maxSamples-1].at) != time.Minute {
			t.Errorf("%d samples to %v, and %d changes", len(r.samples), r.samples[len(r.samples)-1].at, len(r.changes))
		}
	})
}

func TestQuantileIsOfTheLatestCalls(t *testing.T) {
	var before, after adaptive.Histogram
	before.Counts[0], after.Counts[0] = 1000, 1000
	if got := quantile(&before, &after, 0.5); !math.IsNaN(got) {
		t.Errorf("with no call it is %v", got)
	}
	after.Counts[15], after.Counts[len(after.Counts)-1] = 90, 10 // from 20 to 30 ms, and over 70 s
	for q, want := range map[float64]float64{0.45: 0.025, 0.99: 70} {
		if got := quantile(&before, &after, q); math.Abs(got-want) > 1e-9 {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}

// BenchmarkHistory gives the cost of each second's sample, and of a refresh with a full history.
func BenchmarkHistory(b *testing.B) {
	h := newHandler(b, "")
	h.Close()
	sample := func() {
		h.call(b, adaptive.Request{}, adaptive.Success)
		h.history.sampledAt = h.history.sampledAt.Add(-sampleEvery)
		h.history.sample()
	}
	for range maxSamples {
		sample()
	}
	b.Run("sample", func(b *testing.B) {
		for b.Loop() {
			sample()
		}
	})
	b.Run("refresh", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(answer(h, localRequest(http.MethodGet, "/live", "")).Body.Len()), "bytes")
		}
	})
}

func TestLoadThatCannotBrakeIsDrawnWithNoMaximum(t *testing.T) {
	for unattributed, want := range map[bool]int{true: 0, false: 1} {
		r := record{status: &adaptive.Status{Unattributed: unattributed}}
		for _, p := range r.signalPlots() {
			if len(p.Levels) != want {
				t.Errorf("unattributed is %v, and a plot has the levels %v", unattributed, p.Levels)
			}
		}
	}
}
