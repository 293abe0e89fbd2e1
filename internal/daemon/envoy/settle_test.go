package envoy_test

import (
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// locallyAndShared runs a test on a rule for each user that has the given fields.
func locallyAndShared(t *testing.T, fields string, test func(*testing.T, *site)) {
	rule := `rules: [{name: user, match: {labels: {user: "*"}}, per: [labels.user], ` + fields
	t.Run("local", func(t *testing.T) { test(t, newSite(t, rule+"}]")) })
	t.Run("shared", func(t *testing.T) {
		store, err := redisstore.Open(redistest.Start(t).URL(), redisstore.WithTimeout(time.Minute))
		must(t, err)
		t.Cleanup(store.Close)
		test(t, newSite(t, rule+", shared: true}]", adaptive.WithStore(store)))
	})
}

func negative(d *common.RateLimitDescriptor) *common.RateLimitDescriptor {
	d.IsNegativeHits = true
	return d
}

func TestAReportAfterTheStreamIsChargedAndNegativeHitsRefund(t *testing.T) {
	locallyAndShared(t, "limit: 1000/day", func(t *testing.T, s *site) {
		says(t, s.ask(hitting(1001, user("a"))), "OVER_LIMIT: OVER_LIMIT user 1000")
		says(t, s.ask(hitting(0, user("a"))), "OK: OK user 1000")
		for range 3 {
			s.ask(hitting(600, user("a")))
		}
		says(t, s.ask(negative(hitting(800, user("a")))), "OK: OK")
		says(t, s.ask(hitting(0, user("a"))), "OVER_LIMIT: OVER_LIMIT user 0")
		says(t, s.ask(negative(hitting(5, user("a"))), user("a")), "OK: OK, OK user 4")
		says(t, s.ask(negative(hitting(5000, user("a"))), user("a")), "OK: OK, OK user 999")
	})
	locallyAndShared(t, "limit: 1000/day, counts: tokens", func(t *testing.T, s *site) {
		says(t, s.ask(user("a")), "OK: OK user 999")
		s.ask(hitting(1500, user("a")))
		says(t, s.ask(user("a")), "OVER_LIMIT: OVER_LIMIT user 0")
	})
}

func TestALimitOverrideReplacesTheRules(t *testing.T) {
	limited := func(count uint32, unit envoytype.RateLimitUnit, d *common.RateLimitDescriptor) *common.RateLimitDescriptor {
		d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: count, Unit: unit}
		return d
	}
	const daily = envoytype.RateLimitUnit_DAY
	locallyAndShared(t, "limit: 1/day", func(t *testing.T, s *site) {
		says(t, s.ask(user("a")), "OK: OK user 0")
		says(t, s.ask(user("b"), limited(3, daily, user("a"))), "OK: OK user 0, OK user 1")
		says(t, s.ask(limited(2, daily, user("a"))), "OVER_LIMIT: OVER_LIMIT user 0")
		says(t, s.ask(limited(0, daily, user("c"))), "OVER_LIMIT: OVER_LIMIT user 0")
		says(t, s.ask(limited(9, envoytype.RateLimitUnit_UNKNOWN, user("a"))), "OVER_LIMIT: OVER_LIMIT user 0")
		yearly := s.ask(limited(5, envoytype.RateLimitUnit_YEAR, user("a")))
		says(t, yearly, "OK: OK user 4")
		equal(t, "its months", yearly.Statuses[0].CurrentLimit.UnitMultiplier.GetValue(), 12)

		says(t, s.ask(limited(2, envoytype.RateLimitUnit_YEAR, entries("app", "x"))), "OK: OK override 1")
		says(t, s.ask(limited(2, envoytype.RateLimitUnit_YEAR, entries("app", "x"))), "OK: OK override 0")
		says(t, s.ask(limited(2, envoytype.RateLimitUnit_YEAR, entries("app", "y"))), "OK: OK override 1")
	})
}

func TestEntriesGiveTheMethodAndAddressAndARefusalHasThePolicysWords(t *testing.T) {
	s := newSite(t, `
refusal: {headers: {Access-Control-Allow-Origin: "*"}}
rules:
  - {name: writes, match: {method: POST, address: 10.0.0.0/8}, limit: 0/s, refusal: {body: "no"}}
  - {name: users, match: {labels: {user: "*"}}, limit: 0/s}`)
	says(t, s.ask(entries("method", "POST", "remote_address", "11.0.0.1")), "OK: OK")
	says(t, s.ask(entries("method", "OPTIONS", "preflight", "POST"), user("a")), "OK: OK, OK")
	refused := s.ask(entries("method", "POST", "key", "k", "remote_address", "10.0.0.1"))
	equal(t, "the answer", string(refused.RawBody)+header(refused, "Access-Control-Allow-Origin"), "no*")
	equal(t, "the type", header(s.ask(user("a"), entries("accept", "application/json")), "Content-Type"), "application/problem+json")
}
