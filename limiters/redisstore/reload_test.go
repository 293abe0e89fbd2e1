package redisstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
)

// ruleOf has the first limit as its own, and each other for a resource that is named by its position.
func ruleOf(algorithm adaptive.Algorithm, shared bool, limits ...adaptive.Limit) adaptive.Policy {
	rule := adaptive.Rule{Name: "r", Per: []string{"key"}, Algorithm: algorithm, Limit: limits[0], Shared: shared}
	for i, limit := range limits[1:] {
		rule.Overrides = append(rule.Overrides, adaptive.Override{Match: adaptive.Match{Resource: []string{fmt.Sprint(i + 1)}}, Limit: limit})
	}
	return adaptive.Policy{Rules: []adaptive.Rule{rule}}
}

func TestSpentQuotaSurvivesAReloadAsItDoesLocally(t *testing.T) {
	t.Parallel()
	type stage struct {
		limits []adaptive.Limit
		// Of so many calls under the limit at a position, want pass.
		position, calls, want int
	}
	limits := func(l ...adaptive.Limit) []adaptive.Limit { return l }
	hourly, daily, weekly, none := adaptive.Per(10, time.Hour), adaptive.Per(20, day), adaptive.Per(30, 7*day), adaptive.Per(0, day)
	half := adaptive.Per(10, day)
	server := redistest.Start(t)
	for name, stages := range map[string][]stage{
		"a bucket lowered":            {{limits(daily), 0, 6, 6}, {limits(half), 0, 20, 10}, {limits(daily), 0, 20, 4}},
		"a bucket's smaller override": {{limits(daily, half), 0, 6, 6}, {limits(daily, half), 1, 20, 4}},
		"reordered":                   {{limits(hourly, daily), 1, 15, 15}, {limits(daily, hourly), 0, 9, 5}, {limits(daily, hourly), 1, 9, 0}},
		"added in front":              {{limits(daily), 0, 15, 15}, {limits(hourly, daily), 1, 9, 5}, {limits(hourly, daily), 0, 9, 0}},
		"added in between":            {{limits(hourly, weekly), 1, 15, 15}, {limits(hourly, daily, weekly), 2, 3, 3}, {limits(hourly, daily, weekly), 1, 9, 2}},
		"removed in front":            {{limits(hourly, daily), 1, 15, 15}, {limits(daily), 0, 9, 5}},
		"replaced":                    {{limits(hourly, daily), 1, 15, 15}, {limits(hourly, weekly), 1, 20, 15}},
		"lowered and back":            {{limits(daily), 0, 15, 15}, {limits(hourly), 0, 9, 0}, {limits(daily), 0, 9, 5}},
		"blocked, and back":           {{limits(hourly, daily), 1, 15, 15}, {limits(none, daily, hourly), 0, 9, 0}, {limits(hourly, daily), 1, 9, 5}},
	} {
		algorithm := adaptive.SlidingWindow
		if strings.HasPrefix(name, "a bucket") {
			algorithm = adaptive.TokenBucket
		}
		for _, shared := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/shared=", shared), func(t *testing.T) {
				l := must(adaptive.New(withNoLoad(), adaptive.WithStore(open(t, server.URL())), adaptive.WithMode(adaptive.Lenient)))
				defer l.Close()
				for i, s := range stages {
					equal(t, "reload", l.SetPolicy(ruleOf(algorithm, shared, s.limits...)), nil)
					passed := 0
					for range s.calls {
						if _, err := l.Allow(t.Context(), adaptive.Request{Key: name, Resource: fmt.Sprint(s.position)}); err == nil {
							passed++
						}
					}
					equal(t, fmt.Sprint("passed in stage ", i+1), passed, s.want)
				}
			})
		}
	}
}

func TestAPeriodKeepsItsOwnCount(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newSharedCounter(t, server, "")
	minutely, hourly, daily := sliding(10, time.Minute), sliding(100, time.Hour), sliding(1000, day)
	leftOf := func(call []charge) string {
		var text []string
		decide(s, true, call)
		for _, c := range call {
			text = append(text, fmt.Sprint(c.Result.Remaining))
		}
		return strings.Join(text, " ")
	}
	hold(t, s.Store, periods(1, 8, minutely, daily)...)
	s.setTime(midnight.Add(2 * time.Minute))
	equal(t, "reordered", leftOf(periods(1, 0, daily, minutely)), "992 10")
	equal(t, "with one added", leftOf(periods(1, 0, hourly, daily, minutely)), "92 992 10")
	equal(t, "with another algorithm", leftOf(periods(1, 0, fixed(10, time.Minute), fixed(1000, day))), "10 992")
	equal(t, "as a bucket", leftOf(periods(1, 0, token(1, time.Minute, 50))), "42")

	before := hold(t, s.Store, periods(1, 3, minutely, daily)...)
	hold(t, s.Store, periods(1, 1, daily, minutely)...)
	s.Refund(before)
	equal(t, "after a refund in the old order", leftOf(periods(1, 0, daily, minutely)), "991 9")
	before = hold(t, s.Store, periods(1, 3, minutely, daily)...)
	hold(t, s.Store, periods(1, 1, daily)...)
	s.Refund(before)
	equal(t, "after a refund of a period that has gone", leftOf(periods(1, 0, daily)), "990")

	s.setTime(midnight.Add(10 * time.Minute))
	equal(t, "a short period that is added later", leftOf(periods(1, 0, minutely, daily)), "10 990")
	equal(t, "a call that another rule refuses", passes(s.Store, 1, append(periods(2, 1, minutely, daily), on(daily, 3, 1001))...), 0)
	equal(t, "keys", len(keysOf(server, "*:q:*")), 1)
}
