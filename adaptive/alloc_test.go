// Under the race detector sync.Pool drops items, which would count as allocations.
//go:build !race

package adaptive_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
)

func TestDecisionsDoNotAllocate(t *testing.T) {
	ctx := context.Background()
	check := func(t *testing.T, l *adaptive.Limiter, ctx context.Context, want error) {
		equal(t, "allocations", testing.AllocsPerRun(200, func() {
			r := adaptive.Request{Resource: "/search", Key: "user-42", Labels: []adaptive.Label{{Name: "region", Value: "eu"}}}
			d, err := l.Admit(ctx, r)
			is(t, err, want)
			d.Done(adaptive.Success)
			_, err = l.Allow(ctx, r)
			is(t, err, want)
		}), 0)
	}
	bubble(t, "admitted", func(t *testing.T) { check(t, newLimiter(t), ctx, nil) })
	bubble(t, "admitted under a limit", func(t *testing.T) {
		check(t, newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(1e6)), ctx, nil)
	})
	bubble(t, "fresh ids and made-up paths", func(t *testing.T) {
		l, paths := newLimiter(t), make([]string, 3000)
		for i := range paths {
			paths[i] = fmt.Sprintf("/users/%d/x%d", i, i)
		}
		next := func() {
			admit(ctx, t, l, adaptive.Request{Resource: paths[0]}).Done(adaptive.Success)
			paths = paths[1:]
		}
		for range 100 {
			next()
		}
		equal(t, "allocations in 1000 calls", testing.AllocsPerRun(1, func() {
			for range 1000 {
				next()
			}
		}), 0)
	})
	bubble(t, "nested", func(t *testing.T) {
		l := newLimiter(t)
		check(t, l, l.Within(ctx, adaptive.Request{}, admit(ctx, t, l, adaptive.Request{})), nil)
	})
	for want, limit := range map[error]float64{nil: 1e6, adaptive.ErrLimited: 0} {
		bubble(t, fmt.Sprint("rules: ", want), func(t *testing.T) {
			rule := perKey("rate", hourly(1))
			rule.Overrides = []adaptive.Override{{Match: hasLabel("region", "e*"), When: new(adaptive.Schedule), Limit: hourly(limit)}}
			check(t, newLimiter(t, adaptive.WithPolicy(adaptive.Policy{
				Rules:     []adaptive.Rule{rule, waiting(adaptive.Concurrency, adaptive.AtOnce(5), 0, 0)},
				Resources: []adaptive.Resource{{Match: patterns("/s*"), Isolate: true}},
			})), ctx, want)
		})
	}
	bubble(t, "shed", func(t *testing.T) {
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict))
		spendRate(t, l)
		check(t, l, ctx, adaptive.ErrOverloaded)
	})
	bubble(t, "open breaker", func(t *testing.T) {
		l := newLimiter(t, fragile())
		trip(t, l, "/search")
		check(t, l, ctx, adaptive.ErrBreakerOpen)
	})
}

func TestOtherSpellingsDoNotAllocate(t *testing.T) {
	bubble(t, "paths and keys", func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{
			Identify: adaptive.Identify{KeyHeader: "Authorization"},
			Rules: []adaptive.Rule{{
				Name: "r", Match: adaptive.Match{Resource: patterns("/*")}, Per: []string{"key", "resource"}, Limit: hourly(1e6),
				Overrides: []adaptive.Override{{Match: adaptive.Match{Resource: patterns("/shop.Shop/*"), Key: patterns("t1")}, Limit: hourly(1e5)}},
			}},
			Resources: []adaptive.Resource{{Match: patterns("/shop.Shop/*"), Priority: adaptive.High}},
		}))
		for _, resource := range []string{"/shop.Shop/Get", "/files/" + strings.Repeat("aB3=", 1000), "/x/..;/%41;b/", "/État"} {
			for _, key := range []string{"t1", "Bearer t1", "token  t1"} {
				equal(t, "allocations", testing.AllocsPerRun(20, func() {
					d, err := l.Admit(context.Background(), adaptive.Request{Resource: resource, Key: key})
					is(t, err, nil)
					d.Done(adaptive.Success)
				}), 0)
			}
		}
	})
}

func TestPlansDoNotAllocate(t *testing.T) {
	for _, hashed := range []bool{false, true} {
		bubble(t, fmt.Sprint("hashed: ", hashed), func(t *testing.T) {
			keys, listed := adaptive.NewKeys([]string{"plan"}, hashed), "ada"
			if hashed {
				listed = fmt.Sprintf("%x", sha256.Sum256([]byte(listed)))
			}
			is(t, keys.Add(listed, "pro"), nil)
			address := netip.MustParseAddr("2001:db8::1")
			l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Keys: keys, Rules: []adaptive.Rule{{
				Name: "r", Match: adaptive.Match{Resource: patterns("POST /users/{id}"), Address: []netip.Prefix{netip.PrefixFrom(address, 33)}},
				Per: []string{"key", "address", "method"}, Limit: adaptive.PerMonths(1e9, 1), Counts: adaptive.CountTokens, Refund: []string{"4xx"},
			}}}))
			for _, key := range []string{"ada", "made-up"} {
				equal(t, "allocations", testing.AllocsPerRun(200, func() {
					r := adaptive.Request{Resource: "/users/7", Method: "POST", Key: key, Address: address, Labels: []adaptive.Label{{Name: "a", Value: "b"}}}
					equal(t, "it counts tokens", l.CountsTokens(&r), true)
					d := admit(context.Background(), t, l, r)
					is(t, d.Settle(600), nil)
					d.SetStatus(404)
					d.Done(adaptive.Success)
				}), 0)
			}
		})
	}
}

func TestDoAllocatesOnlyTheContext(t *testing.T) {
	bubble(t, "with labels", func(t *testing.T) {
		l := newLimiter(t)
		equal(t, "allocations", testing.AllocsPerRun(200, func() {
			r := adaptive.Request{Resource: "/search", Labels: []adaptive.Label{{Name: "region", Value: "eu"}}}
			_, err := adaptive.Do(context.Background(), l, r, succeed, cached)
			is(t, err, nil)
		}), 1)
	})
}
