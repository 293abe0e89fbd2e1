package loadtest

import (
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// checkWritable returns the three forms of r. JSON fails on a figure that is not finite.
func checkWritable(t *testing.T, r *Report) (text, json, html string) {
	t.Helper()
	var forms [3]strings.Builder
	if err := errors.Join(r.WriteText(&forms[0]), r.WriteJSON(&forms[1]), r.WriteHTML(&forms[2])); err != nil {
		t.Fatal(err)
	}
	return forms[0].String(), forms[1].String(), forms[2].String()
}

func TestReportsHoldNoSecretsAndNoMarkup(t *testing.T) {
	c := testConfig()
	c.Target = "https://SECRET:SECRET@shop.test:8443/v1/hooks/SECRET9/send?SECRET=SECRET#SECRET"
	c.Headers, c.Body, c.AdminToken = []string{"Authorization: Bearer SECRET"}, []byte("SECRET"), "SECRET"
	r, _ := simulate(t, &simulated{slots: 10, work: 20 * ms, alter: func(_ time.Duration, rate float64, s *sample) {
		if rate > 100 {
			s.outcome, s.detail = overQuota, rulePrefix+"<script>"
		}
	}}, c)
	text, json, html := checkWritable(t, r)
	for _, form := range []string{text, json, html} {
		if strings.Contains(strings.ToUpper(form), "SECRET") || !strings.Contains(form, "https://shop.test:8443/v1/hooks/…/send?…") {
			t.Errorf("got %s", form)
		}
	}
	for part, want := range map[string]bool{"&lt;script&gt;": true, "<svg": true, "Authorization": true, "<script": false, "src=": false, "href=": false} {
		if strings.Contains(html, part) != want {
			t.Errorf("the page has %s: want %v", part, want)
		}
	}
}

func TestCheckNamesTheFlag(t *testing.T) {
	for flag, alter := range map[string]func(*Config){
		"--target":          func(c *Config) { c.Target = "SECRET:8080" },
		"--admin":           func(c *Config) { c.Admin = "http://SECRET:%@" },
		"--admin-token":     func(c *Config) { c.AdminToken = "SECRET\n1" },
		"--method":          func(c *Config) { c.Method = "GET /" },
		"--header number 2": func(c *Config) { c.Headers = []string{"A: b", "Bearer SECRET"} },
		"--max-rate":        func(c *Config) { c.MaxRate = math.NaN() },
		"--max-time":        func(c *Config) { c.MaxTime = 0 },
		"--timeout":         func(c *Config) { c.Timeout = -1 },
		"--max-delay":       func(c *Config) { c.MaxDelay = time.Hour },
		"--ratios":          func(c *Config) { c.Ratios = []float64{2, 1} },
	} {
		c := testConfig()
		alter(&c)
		if err := c.Check(); err == nil || !strings.HasPrefix(err.Error(), flag+" ") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestClassify(t *testing.T) {
	because := func(reason string) http.Header {
		return http.Header{"Adaptived-Reason": {reason}, "Adaptived-Rule": {"a\x1b"}}
	}
	for _, test := range []struct {
		loadgen.Answer
		outcome outcome
		detail  string
	}{
		{loadgen.Answer{Status: 204}, succeeded, ""},
		{loadgen.Answer{Status: 302}, succeeded, redirected},
		{loadgen.Answer{Status: 401}, failed, "HTTP 401"},
		{loadgen.Answer{Status: 503}, shed, "HTTP 503"},
		{loadgen.Answer{Status: 200, Header: because("overload")}, shed, "HTTP 200"},
		{loadgen.Answer{Status: 429, Header: because("breaker")}, shed, "HTTP 429"},
		{loadgen.Answer{Status: 429}, overQuota, "HTTP 429"},
		{loadgen.Answer{Status: 200, Header: because("rule")}, overQuota, `the rule "a\x1b"`},
		{loadgen.Answer{Err: errors.New("a\x1b\nb")}, broken, "a  b"},
		{loadgen.Answer{Err: io.EOF, Latency: time.Second}, timedOut, "no answer in time"},
		{loadgen.Answer{Err: &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)}}, unsent, "socket: too many open files"},
	} {
		if outcome, detail := classify(test.Answer, time.Second); outcome != test.outcome || detail != test.detail {
			t.Errorf("%+v: got %d %q", test, outcome, detail)
		}
	}
}

func TestOnlyATerminalIsRedrawn(t *testing.T) {
	for _, terminal := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			var out strings.Builder
			p := NewProgress(&out, terminal)
			p.begin(stepSpec{stage: ramp, rate: 20, window: time.Second})
			p.count(shed)
			time.Sleep(time.Second)
			p.end()
			p.show(Step{Stage: ramp, Offered: 20, Limit: LimitTarget, Counts: Counts{Shed: 1}})
			got := out.String()
			if strings.Contains(got, "\r") != terminal || strings.Contains(got, "0 ok, 1 refused") != terminal || !strings.HasSuffix(got, "100%      0%  overloaded\n") {
				t.Errorf("terminal %v: got %q", terminal, got)
			}
		})
	}
}

func TestAStepThatAnsweredEverythingShowsItsOfferedRate(t *testing.T) {
	for _, c := range []struct {
		rate   float64
		answer sample
		want   string
	}{
		{10, sample{outcome: succeeded, latency: 3 * time.Millisecond}, "10"},
		{4.87, sample{outcome: succeeded, latency: 103 * time.Millisecond}, "4.87"},
		{38.9, sample{outcome: succeeded, latency: 103 * time.Millisecond}, "38.9"},
		{1, sample{outcome: timedOut, latency: time.Second}, "0"},
	} {
		p := stepSpec{stage: ramp, rate: c.rate, settle: 275 * time.Millisecond}
		idle := newBaseline([]time.Duration{c.answer.latency}, 0, 1)
		var line strings.Builder
		NewProgress(&line, false).show(measure(p, slices.Repeat([]sample{c.answer}, int(2*c.rate)), idle, time.Second))
		if got := strings.Fields(line.String())[2]; got != c.want {
			t.Errorf("at %v a second the successes are %s, want %s", c.rate, got, c.want)
		}
	}
}

func TestAStepWithNoAnswersHasNoLatency(t *testing.T) {
	step := measure(stepSpec{stage: ramp, rate: 10}, slices.Repeat([]sample{{outcome: shed}}, 20), newBaseline([]time.Duration{ms}, 0, 1), time.Second)
	var line strings.Builder
	NewProgress(&line, false).show(step)
	_, json, html := checkWritable(t, &Report{Steps: []Step{step}})
	if strings.Fields(line.String())[3] != "-" || !strings.Contains(json, `"p99_ms": null`) || strings.Contains(html, `"number">0 ms`) {
		t.Errorf("got %s%s%s", &line, json, html)
	}
}
