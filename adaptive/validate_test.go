package adaptive_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

func TestAMistakeInAPolicyIsNamedOnce(t *testing.T) {
	rule := func(change func(*adaptive.Rule)) adaptive.Policy {
		r := perKey("r", hourly(5))
		change(&r)
		return adaptive.Policy{Rules: []adaptive.Rule{r}}
	}
	resource := func(r adaptive.Resource) adaptive.Policy {
		r.Match = patterns("/a")
		return adaptive.Policy{Resources: []adaptive.Resource{r}}
	}
	for want, p := range map[string]adaptive.Policy{
		"rules.0.name: the rule has no name":                     rule(func(r *adaptive.Rule) { r.Name = " " }),
		"rules.0.name: the name \"a\\nb\"":                       rule(func(r *adaptive.Rule) { r.Name = "a\nb" }),
		"rules.0.limit: there is no limit":                       rule(func(r *adaptive.Rule) { r.Limit = adaptive.Limit{} }),
		"rules.0.limit: the limit's count is NaN":                rule(func(r *adaptive.Rule) { r.Limit = hourly(math.NaN()) }),
		"rules.0.limit: the limit is less than":                  rule(func(r *adaptive.Rule) { r.Limit = hourly(1e-12) }),
		"rules.0.limit: the limit's period is 0s":                rule(func(r *adaptive.Rule) { r.Limit = adaptive.Per(1, 0) }),
		"rules.0.limit: the limit 5 has no period":               rule(func(r *adaptive.Rule) { r.Limit = adaptive.AtOnce(5) }),
		"rules.0.limit: a concurrency limit has no":              rule(func(r *adaptive.Rule) { r.Algorithm = adaptive.Concurrency }),
		"rules.0.burst: a fixed_window rule has no":              rule(func(r *adaptive.Rule) { r.Algorithm, r.Burst = adaptive.FixedWindow, 2 }),
		"rules.0.per.0: per cannot be \"user\"":                  rule(func(r *adaptive.Rule) { r.Per = patterns("user") }),
		"rules.0.match.key: the list is empty":                   rule(func(r *adaptive.Rule) { r.Match.Key = []string{} }),
		"rules.0.max_wait: max_wait has no effect":               rule(func(r *adaptive.Rule) { r.MaxWait = time.Second }),
		"rules.0.shared: rule \"r\" is shared, but":              rule(func(r *adaptive.Rule) { r.Shared = true }),
		"rules.0.overrides.0: this override fits":                rule(func(r *adaptive.Rule) { r.Overrides = []adaptive.Override{{Limit: hourly(1)}} }),
		"rules: there are 10001 rules":                           {Rules: make([]adaptive.Rule, adaptive.MaxRules+1)},
		"adaptive.alpha: alpha is 2":                             {Adaptive: adaptive.Tuning{Alpha: new(2.0)}},
		"adaptive.max_qps: max-qps is 5":                         {Adaptive: adaptive.Tuning{MinQPS: new(6.0), MaxQPS: new(5.0)}},
		"identify.key.header: \"X Key\" is not":                  {Identify: adaptive.Identify{KeyHeader: "X Key"}},
		"resources.0.fallback: status is 99":                     resource(adaptive.Resource{Fallback: &degrade.Response{Status: 99}}),
		"resources.0.breaker.failure_ratio: failure_ratio is 50": resource(adaptive.Resource{Breaker: breaker.Settings{FailureRatio: 50}}),
	} {
		if _, err := adaptive.New(adaptive.WithPolicy(p)); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error = %v, want one line that begins %q", err, want)
		}
	}
}

func TestTheExtremesOfALimitWork(t *testing.T) {
	for algorithm := adaptive.TokenBucket; algorithm <= adaptive.SlidingWindow; algorithm++ {
		for _, limit := range []adaptive.Limit{
			adaptive.Per(adaptive.MaxCount, adaptive.MinPeriod), adaptive.Per(adaptive.MaxCount, adaptive.MaxPeriod),
			adaptive.Per(1, adaptive.MaxPeriod), adaptive.Per(1e-6, adaptive.MinPeriod), adaptive.Per(1.000001, adaptive.MaxPeriod/2),
		} {
			l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Algorithm: algorithm, Limit: limit}))
			equal(t, algorithm.String()+" "+limit.String(), passes(l, search(), 1), 1)
		}
	}
}
