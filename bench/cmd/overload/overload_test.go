package main

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	wantIn(t, err.Error(), parts...)
}

// chartText joins the texts of a chart, which must be well-formed.
func chartText(t *testing.T, chart string) string {
	t.Helper()
	var svg struct {
		Text []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart), &svg); err != nil {
		t.Fatal(err)
	}
	return strings.Join(svg.Text, "|")
}

// The scores depend on the machine, so this checks only that every limiter is
// wired to the service and that the results reach the files.
func TestEveryLimiterServes(t *testing.T) {
	o := options{scenarios: "busy", seed: 1, maxPhase: 100 * ms, parallel: 3, timeline: true, interval: 50 * ms, out: t.TempDir()}
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}
	saved, err := loadReport(o.out)
	if err != nil {
		t.Fatal(err)
	}
	for _, l := range contender.All() {
		wantIn(t, out.String(), "busy with "+string(l))
		if r, ok := saved.find("busy", l); !ok || r.Sent == 0 || r.Sent != saved.Results[0].Sent || r.Errors > 0 || r.Refused == r.Sent {
			t.Errorf("%s: %+v", l, r)
		}
	}
}

func TestSitesArePlayedThroughTheMiddlewareAndTheProxy(t *testing.T) {
	o := options{scenarios: "hot-route,replicas,llm-stream", limiters: "none,ours,daemon-proxy", seed: 1, maxPhase: 100 * ms, parallel: 3, out: t.TempDir()}
	results, err := measure(t.Context(), o, io.Discard)
	if err != nil || len(results) != 9 {
		t.Fatalf("got %d results and error %v", len(results), err)
	}
	for _, r := range results {
		if s, _ := scenario.Named(r.Scenario); r.Sent == 0 || r.Errors > 0 || r.Refused == r.Sent || r.Parallel != 3 || len(r.GoodShares) != len(s.Routes) {
			t.Errorf("got %+v", r)
		}
	}
}

func TestASiteIsJudgedOnBystandersAndHarm(t *testing.T) {
	r := report{Results: []result{
		{Scenario: "hot-route", Limiter: contender.None, Bystanders: 1, GoodShares: []float64{0, 1}},
		{Scenario: "hot-route", Limiter: contender.Ours, Goodput: 0.96, Bystanders: 0.995, GoodShares: []float64{0.3, 0.995}, P99AddedDelay: time.Second},
		{Scenario: "hot-route", Limiter: contender.DaemonProxy, Goodput: 0.96, Bystanders: 0.4, GoodShares: []float64{0.3, 0.4}},
	}}
	if err := check(r.Results[:2]); err != nil {
		t.Error(err)
	}
	wantError(t, check(r.Results), "daemon-proxy: 40.00% of the bystanders", "60 points fewer")
	wantIn(t, r.markdown(), "| `hot-route` | 96.0 / 99.5 | 0.0 / 100.0 | 95 / 99 |",
		"| `hot-route` | the middleware | 96.0 / 99.5 | 95 / 99 | 0.5 |", "| `hot-route` | reverse proxy | 96.0 / 40.0 | 95 / 99 | 60.0 |")

	r.Results = r.Results[1:]
	wantIn(t, r.markdown(), "| reverse proxy | 96.0 / 40.0 | 95 / 99 | – |")
}

func TestTotalsCoverWhatEveryLimiterPlayed(t *testing.T) {
	r := report{Results: []result{
		{Scenario: "busy", Limiter: contender.Ours, Goodput: 1},
		{Scenario: "busy", Limiter: contender.Vegas, Goodput: 0.9},
		{Scenario: "busy", Limiter: "fixed-9", Goodput: 0.7},
		{Scenario: "hot-route", Limiter: contender.Ours, Goodput: 0.8, Bystanders: 1},
		{Scenario: "hot-route", Limiter: contender.Vegas, Goodput: 1, Bystanders: 0.3},
		{Scenario: "slow-failure", Limiter: contender.Vegas, Goodput: 1, Bystanders: 0.1},
	}}
	wantIn(t, r.markdown(), "| `slow-failure` | – | – / 10.0 | – | – / 99.5 |",
		"| **worst** | **80.0** | **30.0** | – |", "| **mean** | **90.0** | **60.0** | – |", "played: 2 of 3.")
	wantIn(t, chartText(t, r.chart()), "|hot-route*|one route surges|80|30|Healthy", "|worst|of the 2 played by all|80|30|")
}

func TestRunsThatSharedTheMachineAreOwnedUpTo(t *testing.T) {
	r := report{Results: []result{{Scenario: "busy", Limiter: contender.Ours, Parallel: 1}}}
	if text := r.markdown(); strings.Contains(text, "at a time") {
		t.Errorf("a lone run is said to have had company:\n%s", text)
	}
	r.add(result{Scenario: "bursts", Limiter: contender.Ours, Parallel: 3})
	for _, text := range []string{r.markdown(), r.chart()} {
		wantIn(t, text, "1 of the 2 runs were played up to 3 at a time")
	}
}

func TestEveryChartedScenarioIsDescribed(t *testing.T) {
	for _, s := range slices.Concat(scenario.Table(), scenario.Sites()) {
		if describe(s.Name) == "" {
			t.Errorf("%s has no description", s.Name)
		}
	}
}

func TestProcessesEndTogether(t *testing.T) {
	c := procgroup.New(t.Context())
	for _, script := range []string{"exec sleep 3600", "echo broken >&2; exit 3"} {
		if _, err := c.Start(serviceNiceness, nil, io.Discard, "sh", "-c", script); err != nil {
			t.Fatal(err)
		}
	}
	c.Members.Wait()
	wantError(t, context.Cause(c.Ctx), "exit status 3", "broken")
}

func TestSelectTrials(t *testing.T) {
	trials, err := selectTrials(options{limiters: "daemon-lease,daemon-watch"})
	var got []string
	for _, trial := range trials {
		got = append(got, trial.scenario.Name+" "+string(trial.limiter))
	}
	if want := []string{"pool-surge daemon-lease", "cpu-surge daemon-watch", "healthy-step daemon-lease"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	if trials, err := selectTrials(options{scenarios: "fairness"}); err != nil || len(trials) != 2 {
		t.Errorf("fairness has %d trials, with error %v; want one each for none and ours", len(trials), err)
	}
	_, err = selectTrials(options{scenarios: "replicas", limiters: "daemon-lease"})
	wantError(t, err, "several replicas")
	_, err = selectTrials(options{scenarios: "busy,bsy"})
	wantError(t, err, `"bsy"`, "pool-surge")
	_, err = selectTrials(options{limiters: "fixed-12,fixed-0"})
	wantError(t, err, `"fixed-0"`, "gradient2")
}

func TestTrialsThatFillTheCPURunAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trials, err := selectTrials(options{scenarios: "busy,cpu-surge,thrash,neighbour", limiters: "none,ours"})
		if err != nil {
			t.Fatal(err)
		}
		var running atomic.Int64
		start := time.Now()
		err = schedule(t.Context(), trials, 3, func(_ context.Context, trial trial) error {
			running.Add(1)
			time.Sleep(time.Second)
			if n := running.Load(); trial.scenario.FillsCPU() && n > 1 {
				t.Errorf("%s ran as one of %d", trial.scenario.Name, n)
			}
			running.Add(-1)
			return nil
		})
		if took := time.Since(start); err != nil || took != 6*time.Second {
			t.Errorf("two pairs and four single trials took %v, with error %v", took, err)
		}
	})
}

func TestCheck(t *testing.T) {
	met := []result{
		{Scenario: "pool-surge", Limiter: contender.Ours, Goodput: 0.98, P99AddedDelay: 99 * ms},
		{Scenario: "thrash", Limiter: contender.Ours, Goodput: 0.9, P99AddedDelay: 500 * ms},
		{Scenario: "pool-surge", Limiter: contender.DaemonLease, Goodput: 0.95},
		{Scenario: "pool-surge", Limiter: contender.Vegas},
		{Scenario: "fairness", Limiter: contender.Ours, Goodput: 0.95, Protected: 0.99},
		{Scenario: "priority", Limiter: contender.None},
	}
	if err := check(met); err != nil {
		t.Error(err)
	}
	for want, missed := range map[string]result{
		"target 99.5%":   {Scenario: "busy", Limiter: contender.Ours, Goodput: 0.994},
		"delay is 100":   {Scenario: "cold-start", Limiter: contender.Ours, Goodput: 1, P99AddedDelay: 100 * ms},
		"target is 99%":  {Scenario: "priority", Limiter: contender.Ours, Goodput: 1, Protected: 0.989},
		"target 70%":     {Scenario: "cpu-surge", Limiter: contender.DaemonWatch, Goodput: 0.69},
		"no run with a ": {Scenario: "busy", Limiter: contender.None},
	} {
		wantError(t, check([]result{missed}), want)
	}
}

func TestRecoveries(t *testing.T) {
	// The surge lasts from 8 s to 38 s, and the run to 43 s.
	surge, _ := scenario.Named("pool-surge")
	runWith := func(lateUntil, refusedUntil time.Duration) (run loadgen.Run) {
		for at := time.Duration(0); at < surge.Duration(); at += 100 * ms {
			first, second := loadgen.Result{Call: scenario.Call{At: at}}, loadgen.Result{Call: scenario.Call{At: at}}
			if at >= 8*time.Second && at <= lateUntil {
				first.Outcome = loadgen.Late
			}
			if at >= 8*time.Second && at <= refusedUntil {
				second.Outcome = loadgen.Refused
			}
			run = append(run, first, second)
		}
		return run
	}
	for _, test := range []struct {
		lateUntil, refusedUntil time.Duration
		delay, shedding         string
	}{
		{0, 0, "0.00 s", "0.00 s"},
		{8700 * ms, 38300 * ms, "0.72 s", "0.32 s"},
		{38 * time.Second, 42 * time.Second, "never", "never"},
	} {
		if delay, shedding := recoveries(surge, runWith(test.lateUntil, test.refusedUntil)); delay.String() != test.delay || shedding.String() != test.shedding {
			t.Errorf("%+v: got %v and %v", test, delay, shedding)
		}
	}
	busy, _ := scenario.Named("busy")
	if delay, shedding := recoveries(busy, nil); delay != nil || shedding != nil {
		t.Errorf("a scenario without a surge has recoveries %v and %v", delay, shedding)
	}
}

func TestReportSurvivesAndRedraws(t *testing.T) {
	o := options{seed: 1, out: filepath.Join(t.TempDir(), "new")}
	for _, r := range []result{
		{Scenario: "busy", Limiter: contender.Ours, Goodput: 0.1},
		{Scenario: "busy", Limiter: contender.Vegas, Goodput: 0.97, FellBehind: true},
		{Scenario: "thrash", Limiter: contender.Ours, Goodput: 0.8, P99AddedDelay: 42 * ms, DelayRecovered: &recovery{}},
		{Scenario: "busy", Limiter: contender.Ours, Goodput: 1},
		{Scenario: "pool-surge", Limiter: contender.DaemonLease, Goodput: 0.96},
		{Scenario: "priority", Limiter: contender.Ours, Goodput: 0.97, Protected: 0.995},
		{Scenario: "priority", Limiter: contender.None},
	} {
		saved, err := openReport(o)
		if err != nil {
			t.Fatal(err)
		}
		saved.add(r)
		if err := saved.save(o.out); err != nil {
			t.Fatal(err)
		}
	}
	chart := filepath.Join(o.out, chartFile)
	var out strings.Builder
	err := errors.Join(os.Remove(chart), run(t.Context(), options{out: o.out, render: true, check: true}, &out))
	wantError(t, err, "thrash with ours")
	wantIn(t, out.String(),
		"| `thrash` | 80.0 | – | 90 | 42 ms |\n| `busy` | 100.0 | 97.0 | 99.5 | 0 ms |\n| **worst** | **100.0** | **97.0** |",
		"played: 1 of 2.", "| 42 ms | never | – |", "`/done` | 96.0 | 95 |", "Vegas, the generator fell behind",
		"| `priority` | adaptived | 97.0 | 95 | 99.5 | 99 |")

	data, err := os.ReadFile(chart)
	if err != nil {
		t.Fatal(err)
	}
	wantIn(t, chartText(t, string(data)), "|adaptived|Vegas|", "|100|97|")

	o.seed, o.parallel = 2, 1
	wantError(t, run(t.Context(), o, io.Discard), "seed 1", "seed 2")
}
