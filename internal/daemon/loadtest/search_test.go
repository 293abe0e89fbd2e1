package loadtest

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

var manySeeds = flag.Int("seeds", 0, "how many times to test each simulated service, for the figures in docs/tuning.md")

// firstSeed lies beyond the seeds by which the search's constants were chosen.
const firstSeed = 3_000_000

// searchMany tests the service with one seed after another: more of them where that is cheap.
func searchMany(t *testing.T, service simulated) (reports []*Report) {
	for seed := range cmp.Or(*manySeeds, int(min(50, math.Ceil(2000/service.capacity())))) {
		s := service
		s.seed = firstSeed + uint64(seed)
		r, _ := simulate(t, &s, testConfig())
		reports = append(reports, cmp.Or(r, new(Report)))
	}
	return reports
}

func TestFindsKnownCapacities(t *testing.T) {
	const cpu = scenario.CPU
	for _, test := range []struct {
		simulated
		// few says that a minute holds so few calls that one run in ten may miss.
		few    bool
		within time.Duration
	}{
		{simulated: simulated{slots: 4, work: 50 * ms}},
		{simulated: simulated{slots: 10, work: 20 * ms}},
		{simulated: simulated{slots: 50, work: 100 * ms}},
		{simulated: simulated{slots: 20, work: ms}},
		{simulated: simulated{slots: 10, work: 20 * ms, mix: scenario.Mixed}},
		{simulated: simulated{slots: 10, work: 20 * ms, mix: scenario.HeavyTail}},
		{simulated: simulated{slots: 100, work: 500 * ms}},
		{simulated: simulated{slots: 10, work: 20 * ms, admits: 15}},
		{simulated: simulated{slots: 4, work: 200 * ms, admits: 8}},
		{simulated: simulated{kind: cpu, slots: 2, work: 10 * ms}},
		{simulated: simulated{kind: cpu, slots: 2, work: 50 * ms}},
		{simulated: simulated{kind: cpu, slots: 2, work: 40 * ms, steady: true}},
		{simulated: simulated{kind: cpu, slots: 8, work: 4 * ms, steady: true}},

		{simulated: simulated{slots: 1, work: 200 * ms}, few: true},
		{simulated: simulated{slots: 1, work: 200 * ms, steady: true}},
		{simulated: simulated{slots: 1, work: 100 * ms}},
		{simulated: simulated{kind: cpu, slots: 1, work: 200 * ms}, few: true},
		{simulated: simulated{kind: cpu, slots: 2, work: 200 * ms}},

		{simulated: simulated{slots: 50, work: time.Second}},
		{simulated: simulated{slots: 200, work: time.Second}},
		{simulated: simulated{slots: 93, work: time.Second, steady: true}},
		{simulated: simulated{slots: 100, work: 2 * time.Second}, few: true, within: 90 * time.Second},
		{simulated: simulated{slots: 400, work: 2 * time.Second}, few: true, within: 90 * time.Second},
	} {
		t.Run(test.String(), func(t *testing.T) {
			t.Parallel()
			reports := searchMany(t, test.simulated)
			var missed []string
			var near, quick int
			var lengths []float64
			for _, r := range reports {
				isNear := r.Limit == LimitTarget && math.Abs(r.Capacity/test.capacity()-1) <= 0.1
				if isNear {
					near++
				}
				if r.Seconds < 60 {
					quick++
				}
				// The median of log-normal work is 0.88 of its mean.
				noLoad := float64(r.NoLoad / millis(test.work))
				if !isNear || seconds(r.Seconds) > max(test.within, time.Minute) || test.mix == scenario.Even && math.Abs(noLoad-1) > 0.45 ||
					test.kind == scenario.Pool && test.work < time.Second && r.Collapses {
					missed = append(missed, fmt.Sprintf("%.0f s, no load %v, collapses %v: %s", r.Seconds, r.NoLoad, r.Collapses, r.Summary))
				}
				lengths = append(lengths, r.Seconds)
			}
			slices.Sort(lengths)
			t.Logf("of %d runs, %d are within 10%% and %d under a minute; the median takes %.0f s", len(reports), near, quick, lengths[len(lengths)/2])
			if allowed := map[bool]int{true: len(reports) / 10, false: len(reports) / 50}[test.few]; len(missed) > allowed {
				t.Errorf("the capacity is %v, and it found:\n%s", test.capacity(), strings.Join(missed, "\n"))
			}
		})
	}
}

// Near its peak, one random burst makes such a service collapse for good, so what it
// sustains for a minute is lower.
func TestFindsWhatAThrashingServiceSustains(t *testing.T) {
	for _, service := range []simulated{
		{kind: scenario.Thrashing, slots: 8, work: 40 * ms},
		{kind: scenario.Thrashing, slots: 20, work: 50 * ms},
		{kind: scenario.Thrashing, slots: 100, work: 100 * ms},
		{kind: scenario.Thrashing, slots: 8, work: 200 * ms},
	} {
		t.Run(service.String(), func(t *testing.T) {
			t.Parallel()
			sustained := service.sustains(t, time.Minute)
			reports := searchMany(t, service)
			near := 0
			for _, r := range reports {
				if r.Capacity >= 0.9*sustained && r.Capacity <= 1.02*service.capacity() && r.Seconds < 60 {
					near++
				}
			}
			t.Logf("it sustains %.0f%% of its peak; of %d runs, %d find 90%% of that or more, and no more than the peak, in a minute", 100*sustained/service.capacity(), len(reports), near)
			if near < len(reports)-len(reports)/10 {
				t.Error("that is too few")
			}
		})
	}
}

func TestSaysWhatTheLimitWas(t *testing.T) {
	// above lets through an even share of the requests, so that at most limit a second pass.
	above := func(limit float64, f outcome, detail string) func(time.Duration, float64, *sample) {
		var credit float64
		return func(_ time.Duration, rate float64, s *sample) {
			if credit += min(1, limit/rate); credit >= 1 {
				credit--
			} else {
				*s = sample{outcome: f, detail: detail}
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for name, test := range map[string]struct {
		alter    func(at time.Duration, rate float64, s *sample)
		change   func(*Config)
		limit    Limit
		capacity float64
		says     string
	}{
		"the rate cap":             {change: func(c *Config) { c.MaxRate = 300 }, limit: LimitRateCap, capacity: 300, says: "--max-rate 300"},
		"the time cap":             {change: func(c *Config) { c.MaxTime = 4 * time.Second }, limit: LimitUnfinished, capacity: -1, says: "--max-time 4s"},
		"a short timeout":          {change: func(c *Config) { c.Timeout = 60 * ms }, limit: LimitTarget, capacity: -1, says: "raise --timeout"},
		"a rule":                   {alter: above(100, overQuota, rulePrefix+`"x"`), limit: LimitQuota, capacity: 100, says: `the rule "x"`},
		"bare 429s":                {alter: above(100, overQuota, "HTTP 429"), limit: LimitQuota, capacity: 100, says: "HTTP 429"},
		"a block":                  {alter: above(0, overQuota, "HTTP 429"), limit: LimitQuota, says: "refuses every request"},
		"no ports":                 {alter: above(100, unsent, ""), limit: LimitGenerator, capacity: 100, says: "generator"},
		"only errors":              {alter: above(0, failed, "HTTP 404"), limit: LimitErrors, says: "only errors (HTTP 404)"},
		"overload shows as errors": {alter: above(100, failed, "HTTP 500"), limit: LimitTarget, capacity: 100},
		"a slow generator": {limit: LimitGenerator, capacity: -1, says: "generator", alter: func(_ time.Duration, rate float64, s *sample) {
			if rate > 200 {
				s.lag = time.Second
				s.latency += s.lag
			}
		}},
		"errors at any rate": {limit: LimitTarget, capacity: 400, says: "fail even at light load", alter: func(_ time.Duration, _ float64, s *sample) {
			if random.IntN(5) == 0 {
				s.outcome = failed
			}
		}},
		"one hitch": {limit: LimitTarget, capacity: 500, alter: func(at time.Duration, _ float64, s *sample) {
			if at > 3*time.Second && at < 4*time.Second {
				s.latency += 4*time.Second - at
			}
		}},
		"a few calls that hang": {limit: LimitTarget, capacity: 500, alter: func(_ time.Duration, rate float64, s *sample) {
			if rate > 200 && s.latency%50 == 0 {
				s.latency += 3 * time.Second
			}
		}},
		"a crash": {limit: LimitTarget, capacity: -1, says: "still slow or unsuccessful", alter: func(at time.Duration, _ float64, s *sample) {
			if at > 3*time.Second {
				s.outcome = broken
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := testConfig(), &simulated{slots: 10, work: 20 * ms, alter: test.alter}
			if test.change != nil {
				test.change(&c)
			}
			r, err := simulate(t, s, c)
			text := r.Summary + strings.Join(r.Notes, " ")
			if r.Limit != test.limit || !strings.Contains(text, test.says) || (err != nil) != (test.limit == LimitErrors) {
				t.Errorf("got %s, %q and %v", r.Limit, text, err)
			}
			if test.capacity >= 0 && math.Abs(r.Capacity-test.capacity) > 0.1*test.capacity {
				t.Errorf("the capacity is %v, want %v", r.Capacity, test.capacity)
			}
			if test.capacity >= 0 && (r.Advice != nil) != (test.limit == LimitTarget) {
				t.Errorf("the advice is %+v after %s", r.Advice, text)
			}
			if s.highest > c.MaxRate || seconds(r.Seconds) > c.MaxTime {
				t.Errorf("it sent %v a second and took %v s", s.highest, r.Seconds)
			}
			checkWritable(t, r)
		})
	}
}

func TestEachStepMeetsADrainedTarget(t *testing.T) {
	// Calls that were given up go on thrashing for seconds.
	c, s := testConfig(), &simulated{kind: scenario.Thrashing, slots: 8, work: 40 * ms, steady: true}
	c.Timeout = 300 * ms
	r, _ := simulate(t, s, c)
	if !slices.ContainsFunc(r.Steps, func(s Step) bool { return s.TimedOut > 0 }) || r.Capacity < 0.9*s.capacity() || !r.Collapses {
		t.Errorf("%s %q", r.Summary, r.Notes)
	}
}
