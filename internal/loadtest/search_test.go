package loadtest

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/scenario"
)

func TestFindsKnownCapacities(t *testing.T) {
	const cpu, thrashing = scenario.CPU, scenario.Thrashing
	for _, test := range []struct {
		simulated
		// The capacity found is from low to high times slots over work, by default 0.9 to 1.1.
		low, high float64
		within    time.Duration
	}{
		// A minute holds too few of these calls to tell more.
		{simulated: simulated{slots: 1, work: 200 * ms}, low: 0.8, high: 1.2},
		{simulated: simulated{slots: 1, work: 200 * ms, steady: true}},
		{simulated: simulated{slots: 4, work: 50 * ms}},
		{simulated: simulated{slots: 10, work: 20 * ms}},
		{simulated: simulated{slots: 50, work: 100 * ms}},
		{simulated: simulated{slots: 20, work: ms}},
		{simulated: simulated{slots: 10, work: 20 * ms, mix: scenario.Mixed}},
		{simulated: simulated{slots: 10, work: 20 * ms, mix: scenario.HeavyTail}},
		{simulated: simulated{slots: 100, work: 500 * ms}},
		{simulated: simulated{slots: 200, work: time.Second}, within: 2 * time.Minute},
		{simulated: simulated{slots: 10, work: 20 * ms, admits: 15}},
		{simulated: simulated{slots: 4, work: 200 * ms, admits: 8}},
		{simulated: simulated{kind: cpu, slots: 2, work: 10 * ms}},
		{simulated: simulated{kind: cpu, slots: 2, work: 50 * ms}},
		{simulated: simulated{kind: cpu, slots: 2, work: 40 * ms, steady: true}},
		{simulated: simulated{kind: cpu, slots: 8, work: 4 * ms, steady: true}},
		// Near its full rate, one chance crowd tips such a service over.
		{simulated: simulated{kind: thrashing, slots: 8, work: 40 * ms}, low: 0.7, high: 1},
		{simulated: simulated{kind: thrashing, slots: 100, work: 100 * ms}, low: 0.85, high: 1.05},
	} {
		t.Run(test.String(), func(t *testing.T) {
			t.Parallel()
			if test.low == 0 {
				test.low, test.high = 0.9, 1.1
			}
			seeds := min(20, math.Ceil(2000/test.capacity()))
			for seed := range uint64(seeds) {
				s := test.simulated
				s.seed = seed
				r, err := simulate(t, &s, testConfig())
				if err != nil {
					t.Fatal(err)
				}
				if found := r.Capacity / s.capacity(); r.Limit != LimitTarget || found < test.low || found > test.high || seconds(r.Seconds) > max(test.within, time.Minute) {
					t.Errorf("seed %d, capacity %v: after %.0f s: %s", seed, s.capacity(), r.Seconds, r.Summary)
				}
				// The median of log-normal work is 0.88 of its mean.
				if ratio := float64(r.NoLoad / millis(s.work)); s.mix == scenario.Even && (ratio < 0.55 || ratio > 1.45) {
					t.Errorf("seed %d: the no-load latency is %v", seed, r.NoLoad)
				}
				if s.kind == scenario.Pool && r.Collapses {
					t.Errorf("seed %d: a pool is said to collapse", seed)
				}
			}
		})
	}
}

func TestSaysWhatTheLimitWas(t *testing.T) {
	// above lets through an even share of the requests, so that at most limit a second pass.
	above := func(limit float64, f fate, detail string) func(time.Duration, float64, *sample) {
		var credit float64
		return func(_ time.Duration, rate float64, s *sample) {
			if credit += min(1, limit/rate); credit >= 1 {
				credit--
			} else {
				*s = sample{fate: f, detail: detail}
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for name, test := range map[string]struct {
		spoil    func(at time.Duration, rate float64, s *sample)
		change   func(*Config)
		limit    Limit
		capacity float64
		says     string
	}{
		"the rate cap":             {change: func(c *Config) { c.MaxRate = 300 }, limit: LimitRateCap, capacity: 300, says: "--max-rate 300"},
		"the time cap":             {change: func(c *Config) { c.MaxTime = 4 * time.Second }, limit: LimitUnfinished, capacity: -1, says: "--max-time 4s"},
		"a short timeout":          {change: func(c *Config) { c.Timeout = 60 * ms }, limit: LimitTarget, capacity: -1, says: "half of --timeout"},
		"a rule":                   {spoil: above(100, overQuota, rulePrefix+`"x"`), limit: LimitQuota, capacity: 100, says: `the rule "x"`},
		"bare 429s":                {spoil: above(100, overQuota, "HTTP 429"), limit: LimitQuota, capacity: 100, says: "HTTP 429"},
		"a block":                  {spoil: above(0, overQuota, "HTTP 429"), limit: LimitQuota, says: "refuses every request"},
		"no ports":                 {spoil: above(100, unsent, ""), limit: LimitGenerator, capacity: 100, says: "generator"},
		"only errors":              {spoil: above(0, failed, "HTTP 404"), limit: LimitErrors, says: "only errors (HTTP 404)"},
		"overload shows as errors": {spoil: above(100, failed, "HTTP 500"), limit: LimitTarget, capacity: 100},
		"a slow generator": {limit: LimitGenerator, capacity: -1, says: "generator", spoil: func(_ time.Duration, rate float64, s *sample) {
			if rate > 200 {
				s.lag = time.Second
				s.latency += s.lag
			}
		}},
		"errors at any rate": {limit: LimitTarget, capacity: 400, says: "fail even at light load", spoil: func(_ time.Duration, _ float64, s *sample) {
			if random.IntN(5) == 0 {
				s.fate = failed
			}
		}},
		"one hitch": {limit: LimitTarget, capacity: 500, spoil: func(at time.Duration, _ float64, s *sample) {
			if at > 3*time.Second && at < 4*time.Second {
				s.latency += 4*time.Second - at
			}
		}},
		"a crash": {limit: LimitTarget, capacity: -1, says: "still slow or unsuccessful", spoil: func(at time.Duration, _ float64, s *sample) {
			if at > 3*time.Second {
				s.fate = broken
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := testConfig(), &simulated{slots: 10, work: 20 * ms, spoil: test.spoil}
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
