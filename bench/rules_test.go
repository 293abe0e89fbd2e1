package bench

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func BenchmarkOneRule(b *testing.B) {
	for algorithm := adaptive.TokenBucket; algorithm <= adaptive.Concurrency; algorithm++ {
		runKeys(b, "adaptived, "+algorithm.String(), 1000, func() func(string) bool { return admitByKey(b, perKeyRule(algorithm), million) })
	}
	b.Run("adaptived, refusing", func(b *testing.B) {
		rule := adaptive.Rule{Name: "once", Per: []string{"key"}, Limit: adaptive.Per(1, time.Hour)}
		l, keys := newLimiter(b, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}})), newKeyList(1000)
		refused := func(i int) bool {
			return errors.Is(admit(l, adaptive.Request{Key: keys.at(i)}, adaptive.Success), adaptive.ErrLimited)
		}
		for i := range 1000 {
			refused(i)
		}
		measure(b, refused)
	})
}

// BenchmarkThreeRulesMatch times three rules alone, and among others that select
// by path, prefix, suffix, key and label.
func BenchmarkThreeRulesMatch(b *testing.B) {
	rule := func(name string, m adaptive.Match) adaptive.Rule {
		r := perKeyRule(adaptive.TokenBucket)
		r.Name, r.Match = name, m
		return r
	}
	label := func(name, value string) map[string][]string { return map[string][]string{name: {value}} }
	for _, total := range []int{3, adaptive.MaxRules} {
		b.Run("adaptived, of "+strconv.Itoa(total), func(b *testing.B) {
			rules := []adaptive.Rule{
				rule("all", adaptive.Match{}),
				rule("api", adaptive.Match{Resource: []string{"/api/*"}}),
				rule("free", adaptive.Match{Resource: []string{"/api/v1/search"}, Labels: label("plan", "free")}),
			}
			for len(rules) < total {
				n := strconv.Itoa(len(rules))
				rules = append(rules, rule(n, [...]adaptive.Match{
					{Resource: []string{"/api/v1/search" + n}},
					{Resource: []string{"/api/v" + n + "/*"}},
					{Resource: []string{"/api/*/items" + n}},
					{Resource: []string{"/api/*"}, Key: []string{"partner-" + n}},
					{Resource: []string{"/api/v1/search"}, Labels: label("tenant", "t"+n)},
				}[len(rules)%5]))
			}
			l, keys := newLimiter(b, adaptive.WithPolicy(adaptive.Policy{Rules: rules})), newKeyList(1000)
			measure(b, func(i int) bool {
				labels := []adaptive.Label{{Name: "plan", Value: "free"}, {Name: "tenant", Value: "t1"}}
				return admit(l, adaptive.Request{Resource: "/api/v1/search", Key: keys.at(i), Labels: labels}, adaptive.Success) == nil
			})
			var charged uint64
			for _, r := range l.Status().Rules {
				charged += r.Passed
			}
			if charged != 3*uint64(b.N) {
				b.Fatalf("%d calls met %d rules", b.N, charged)
			}
		})
	}
}
