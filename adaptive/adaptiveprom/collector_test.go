package adaptiveprom

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/signals"
)

// noLoad keeps the test machine's load out of the results.
type noLoad struct{}

func (noLoad) Read() signals.Reading { return signals.Reading{} }

func newLimiter(t testing.TB, p adaptive.Policy) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(adaptive.WithPolicy(p), adaptive.WithSignals(noLoad{}),
		adaptive.WithLogger(slog.New(slog.DiscardHandler)), adaptive.WithBreaker(breaker.Settings{MinRequests: 1}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func call(t testing.TB, l *adaptive.Limiter, r adaptive.Request, outcome adaptive.Outcome) {
	d, _ := l.Admit(t.Context(), r)
	d.Done(outcome)
}

// page is a scrape's text.
type page string

func scrapeFrom(t testing.TB, registry *prometheus.Registry) page {
	t.Helper()
	answer := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("got %d %.1000s", answer.Code, answer.Body)
	}
	return page(answer.Body.String())
}

func scrape(t testing.TB, c prometheus.Collector) page {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	return scrapeFrom(t, registry)
}

func (p page) want(t *testing.T, lines ...string) page {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(string(p), "\nadaptived_"+line+"\n") {
			name := regexp.MustCompile(`^\w+`).FindString(line)
			t.Errorf("no %s among %q", line, regexp.MustCompile(`(?m)^adaptived_`+name+`\b.*`).FindAllString(string(p), 50))
		}
	}
	return p
}

// count returns the number of series whose line starts so.
func (p page) count(start string) int { return strings.Count(string(p), "\nadaptived_"+start) }

func (p page) wantNo(t *testing.T, starts ...string) {
	t.Helper()
	for _, start := range starts {
		if p.count(start) > 0 {
			t.Errorf("there is a series %s", start)
		}
	}
}

func rule(name string, perHour float64, onLimit adaptive.OnLimit) adaptive.Rule {
	return adaptive.Rule{Name: name, Match: adaptive.Match{Resource: []string{name}}, Limit: adaptive.Per(perHour, time.Hour), OnLimit: onLimit}
}

func TestAFreshLimiterHasItsCountersAtZeroAndNothingUnknown(t *testing.T) {
	l := newLimiter(t, adaptive.Policy{Rules: []adaptive.Rule{rule("a", 1, adaptive.Reject)}})
	scrape(t, NewCollector(l)).want(t,
		`decisions_total{priority="critical",reason="breaker",result="degrade"} 0`, `rule_calls_total{result="refused",rule="a"} 0`,
		`rule_waits_total{rule="a"} 0`, `wait_seconds_count{queue="place"} 0`, `breakers_all_keys{state="open"} 0`,
		"tuning_active 0", "signals_up 1", "destinations 0", "policy_last_reload_successful 1",
	).wantNo(t, "cpu_ratio", "memory_", "goroutines", "no_load_", "enforcing_cause", "redis_", "isolated_", "tuning_end")
}

type goneProcess struct{}

func (goneProcess) Read() signals.Reading { return signals.Reading{Err: signals.ErrNotRunning} }

func TestALostSignalShows(t *testing.T) {
	l, err := adaptive.New(adaptive.WithSignals(goneProcess{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	scrape(t, NewCollector(l)).want(t, "signals_up 0")
}

type anyonesLoad struct{}

func (anyonesLoad) Read() signals.Reading {
	return signals.Reading{Memory: signals.Value{Value: 0.99, Known: true}, Unattributed: true}
}

func TestLoadThatCannotBrakeHasNoMaximum(t *testing.T) {
	l, err := adaptive.New(adaptive.WithSignals(anyonesLoad{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	scrape(t, NewCollector(l)).want(t, "memory_ratio 0.99", "signals_up 1").wantNo(t, "signal_max")
}

// On fake time no quota's window turns, and no breaker's wait ends, between two calls.
func TestDecisions(t *testing.T) { synctest.Test(t, testDecisions) }

func testDecisions(t *testing.T) {
	l := newLimiter(t, adaptive.Policy{Rules: []adaptive.Rule{
		rule("hard", 1, adaptive.Reject), rule("soft", 0, adaptive.Degrade), rule("trial", 0, adaptive.Shadow),
	}})
	for _, resource := range []string{"hard", "hard", "hard", "soft", "trial"} {
		call(t, l, adaptive.Request{Resource: resource, Priority: adaptive.High}, adaptive.Success)
	}
	call(t, l, adaptive.Request{Resource: "broken"}, adaptive.Failure)
	call(t, l, adaptive.Request{Resource: "broken", Priority: adaptive.Critical}, adaptive.Success)
	_, _ = l.Refuse(adaptive.Request{Priority: adaptive.Low}, adaptive.ErrOverloaded, time.Second)
	if err := l.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, 0); err != nil {
		t.Fatal(err)
	}
	call(t, l, adaptive.Request{Resource: "hard"}, adaptive.Ignored)

	scrape(t, NewCollector(l)).want(t,
		`decisions_total{priority="high",reason="none",result="allow"} 2`,
		`decisions_total{priority="normal",reason="none",result="allow"} 2`,
		`decisions_total{priority="high",reason="rule",result="refuse"} 2`,
		`decisions_total{priority="high",reason="rule",result="degrade"} 1`,
		`decisions_total{priority="normal",reason="rule",result="observe"} 1`,
		`decisions_total{priority="critical",reason="breaker",result="refuse"} 1`,
		`decisions_total{priority="low",reason="overload",result="refuse"} 1`,
		"admitted_total 4", `refused_total{reason="rule"} 4`, `refused_total{reason="overload"} 1`, `refused_total{reason="breaker"} 1`,
		`completed_total{outcome="success"} 2`, `completed_total{outcome="failure"} 1`, `completed_total{outcome="ignored"} 1`,
		`rule_calls_total{result="passed",rule="hard"} 1`, `rule_calls_total{result="refused",rule="hard"} 3`,
		`rule_calls_total{result="degraded",rule="soft"} 1`, `rule_calls_total{result="shadowed",rule="trial"} 1`,
		`mode{mode="observe"} 1`, "tuning_active 1",
	).wantNo(t, "tuning_end")
}

func TestHistograms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		paced := adaptive.Rule{Name: "paced", Match: adaptive.Match{Key: []string{"k"}}, Limit: adaptive.Per(4, time.Second), Burst: 1, OnLimit: adaptive.Wait}
		l := newLimiter(t, adaptive.Policy{Rules: []adaptive.Rule{paced}})
		for _, took := range []time.Duration{10 * time.Millisecond, 12 * time.Millisecond, 3 * time.Second} {
			d, _ := l.Admit(t.Context(), adaptive.Request{})
			time.Sleep(took)
			d.Done(adaptive.Success)
		}
		time.Sleep(5 * time.Second)
		p := scrape(t, NewCollector(l)).want(t,
			`latency_seconds_bucket{le="0.0001"} 0`, `latency_seconds_bucket{le="0.005"} 0`, `latency_seconds_bucket{le="0.01"} 1`,
			`latency_seconds_bucket{le="0.02"} 2`, `latency_seconds_bucket{le="2"} 2`, `latency_seconds_bucket{le="5"} 3`,
			`latency_seconds_bucket{le="50"} 3`, "latency_seconds_count 3", "latency_seconds_sum 3.022")
		if got := p.count("latency_seconds_bucket"); got != 19 {
			t.Errorf("%d buckets, want 19", got)
		}

		call(t, l, adaptive.Request{Key: "k"}, adaptive.Success)
		call(t, l, adaptive.Request{Key: "k"}, adaptive.Success)
		scrape(t, NewCollector(l)).want(t,
			`wait_seconds_bucket{queue="rule",le="0.2"} 0`, `wait_seconds_bucket{queue="rule",le="0.5"} 1`,
			`wait_seconds_count{queue="place"} 0`, `rule_waits_total{rule="paced"} 1`)
	})
}

// No two figures here are alike, so a metric that reads the wrong field shows.
func TestEachMetricReadsItsOwnFigure(t *testing.T) {
	known := func(value float64) signals.Value { return signals.Value{Value: value, Known: true} }
	s := adaptive.Status{
		Alpha: 0.7, Beta: 1.3, Tuning: &adaptive.LiveTuning{Until: time.Unix(1234, 0)},
		LoopStatus: loop{MaxSuccessQPS: 100, Threshold: 150, Brake: 0.5, Rate: 75, ConcurrencyLimit: 8, InFlight: 7, NoLoadLatency: 0.02, Enforcing: true, Cause: "cpu"},
		Isolated: []adaptive.PoolStatus{
			{Name: "/a*", Admitted: 31, Shed: 32, LoopStatus: loop{Threshold: 33, Cause: "queueing", Shedding: true}},
			{Name: "x", Outgoing: true, LoopStatus: loop{InFlight: 20, Enforcing: true, Shedding: true}},
			{Name: "y", Outgoing: true, LoopStatus: loop{InFlight: 21, Enforcing: true}},
			{Name: "z", Outgoing: true},
		},
		CPU: known(0.96), Memory: known(0.4), MemoryAhead: known(0.6), Goroutines: known(44),
		Breakers:  []breaker.Status{{State: breaker.Open, AllKeys: true}, {State: breaker.Open}, {State: breaker.HalfOpen}},
		Fallbacks: degrade.Stats{Limit: 50, InFlight: 51, Served: 52, TurnedAway: 53},
		Policy:    adaptive.PolicyStatus{Rules: 60, Reloads: 61, Failures: 62, Error: "bad"},
		Keys:      keytable.Stats{Held: 70, Limit: 71, Evicted: 72, Overflowed: 73},
		Waiting:   80,
		Store:     &keytable.StoreStatus{Up: true, Nodes: 90, Outages: 91, DecidedAlone: 92},
	}
	s.SlotWait.Counts[len(s.SlotWait.Counts)-1] = 5
	scrape(t, newCollector(func() adaptive.Status { return s })).want(t,
		"alpha 0.7", "beta 1.3", "tuning_end_timestamp_seconds 1234",
		"max_success_qps 100", "threshold_qps 150", "brake_ratio 0.5", "rate_qps 75", "concurrency_limit 8", "in_flight 7",
		"no_load_latency_seconds 0.02", "enforcing 1", "shedding 0", `enforcing_cause{cause="cpu"} 1`,
		`isolated_admitted_total{resource="/a*"} 31`, `isolated_shed_total{resource="/a*"} 32`, `isolated_threshold_qps{resource="/a*"} 33`,
		`isolated_enforcing_cause{cause="queueing",resource="/a*"} 1`, `isolated_shedding{resource="/a*"} 1`,
		"destinations 3", "destinations_enforcing 2", "destinations_shedding 1", "destinations_in_flight 41",
		"cpu_ratio 0.96", "memory_ratio 0.4", "memory_ahead_ratio 0.6", "goroutines 44",
		`breakers{state="open"} 2`, `breakers{state="half-open"} 1`, `breakers_all_keys{state="open"} 1`, `breakers_all_keys{state="half-open"} 0`,
		"fallbacks_limit 50", "fallbacks_in_flight 51", `fallbacks_total{result="served"} 52`, `fallbacks_total{result="turned_away"} 53`,
		"policy_rules 60", "policy_reloads_total 61", "policy_reload_failures_total 62", "policy_last_reload_successful 0",
		"keys 70", "keys_limit 71", "keys_evicted_total 72", "keys_overflowed_total 73", "waiting 80",
		"redis_up 1", "redis_nodes 90", "redis_outages_total 91", "redis_decided_alone_total 92",
		`wait_seconds_bucket{queue="place",le="50"} 0`, `wait_seconds_bucket{queue="place",le="+Inf"} 5`)
}

func TestNothingFromACallerBecomesALabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Policy{
			Rules:     []adaptive.Rule{{Name: "each", Per: []string{"key", "resource", "labels.plan"}, Limit: adaptive.Per(2, time.Hour)}},
			Resources: []adaptive.Resource{{Match: []string{"/own/*"}, Isolate: true}},
		})
		before := scrape(t, NewCollector(l)).count("")
		for i := range 60 {
			secret := fmt.Sprint("secret", i/6)
			r := adaptive.Request{Resource: []string{"/own/", "/"}[i%2] + secret, Key: secret, Labels: []adaptive.Label{{Name: "plan", Value: secret}}}
			d, _ := l.AdmitTo(t.Context(), secret+".example", r)
			d.Done(adaptive.Failure)
		}
		if s := fmt.Sprint(l.Status()); !strings.Contains(s, "secret0.example") {
			t.Fatalf("the status names no caller's host, so the test shows nothing: %s", s)
		}
		p := scrape(t, NewCollector(l)).want(t, "destinations 10", `isolated_in_flight{resource="/own/*"} 0`)
		if strings.Contains(string(p), "secret") || p.count("")-p.count("route_") != before {
			t.Errorf("there were %d series, and now %d:\n%s", before, p.count(""), p)
		}
	})
}

func TestOddNamesStayApartAndShort(t *testing.T) {
	long := strings.Repeat("é", 3000)
	var p adaptive.Policy
	for _, name := range []string{"/a\xff", "/a\xfe", "/a", long + "1", long + "2", "/\"b\\\n"} {
		p.Resources = append(p.Resources, adaptive.Resource{Match: []string{name}, Isolate: true})
		if label := labelValue(name); len(label) > adaptive.MaxNameBytes || !utf8.ValidString(label) {
			t.Errorf("%.20q is labelled %q", name, label)
		}
	}
	got := scrape(t, NewCollector(newLimiter(t, p))).want(t, `isolated_in_flight{resource="/a"} 0`, `isolated_in_flight{resource="/\"b\\\n"} 0`)
	if count := got.count("isolated_in_flight"); count != len(p.Resources) {
		t.Errorf("%d series for %d resources", count, len(p.Resources))
	}

	// A reload can list a pool beside its successor.
	s := adaptive.Status{Isolated: []adaptive.PoolStatus{{Name: "a"}, {Name: "a", Shed: 1}}, Rules: []adaptive.RuleStatus{{Name: "\xff"}}}
	scrape(t, newCollector(func() adaptive.Status { return s })).want(t, `isolated_shed_total{resource="a"} 1`)
}

func TestTwoLimitersNeedALabelToTellThemApart(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(NewCollector(newLimiter(t, adaptive.Policy{})))
	if err := registry.Register(NewCollector(newLimiter(t, adaptive.Policy{}))); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("got %v, want the mistake caught before any scrape", err)
	}
}

// manyRules returns a Limiter of which the first rules have each passed a call and refused one.
func manyRules(t testing.TB, count, used int) *adaptive.Limiter {
	var p adaptive.Policy
	for i := range count {
		p.Rules = append(p.Rules, rule(fmt.Sprint("customer-", i), 1, adaptive.Reject))
	}
	l := newLimiter(t, p)
	for i := range 2 * used {
		_, _ = l.Allow(t.Context(), adaptive.Request{Resource: p.Rules[i/2].Name})
	}
	return l
}

func TestALargePolicyShowsOnlyTheSeriesThatHaveMoved(t *testing.T) {
	for rules, want := range map[int]int{mostRulesShownAtZero: 5 * mostRulesShownAtZero, mostRulesShownAtZero + 1: 6, adaptive.MaxRules: 6} {
		synctest.Test(t, func(t *testing.T) {
			p := scrape(t, NewCollector(manyRules(t, rules, 3))).want(t, `rule_calls_total{result="refused",rule="customer-2"} 1`)
			if got := p.count("rule_"); got != want {
				t.Errorf("%d rules have %d series, want %d", rules, got, want)
			}
		})
	}
}

func TestTheManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range newCollector(nil).metrics {
		name := regexp.MustCompile(`adaptived_(?:isolated_)?(\w+)`).FindStringSubmatch(f.desc.String())[1]
		if !regexp.MustCompile("`(isolated_)?" + name + "[`{]").Match(manual) {
			t.Errorf("the manual does not list %s", name)
		}
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, size := range []struct{ rules, used int }{{0, 0}, {adaptive.MaxRules, 100}, {adaptive.MaxRules, adaptive.MaxRules}} {
		b.Run(fmt.Sprintf("rules=%d/used=%d", size.rules, size.used), func(b *testing.B) {
			registry := prometheus.NewRegistry()
			registry.MustRegister(NewCollector(manyRules(b, size.rules, size.used)))
			var p page
			for b.Loop() {
				p = scrapeFrom(b, registry)
			}
			b.ReportMetric(float64(p.count("")), "series")
			b.ReportMetric(float64(len(p))/1000, "kB")
		})
	}
}
