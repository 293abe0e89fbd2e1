package agreement

import (
	"strconv"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// ruling is what every interface can say of a call.
type ruling struct {
	decision string
	// rule refused the call.
	rule string
	// retryAfter is in seconds, and 0 if none is given.
	retryAfter int
	// left is the tightest rule and what remains of it, as the RateLimit header begins.
	left   string
	waited time.Duration
}

type step struct {
	after   time.Duration
	request adaptive.Request
	want    ruling
}

type ruleCase struct {
	rules []adaptive.Rule
	steps []step
}

func ruleCases() map[string]ruleCase {
	perMinute := func(name string, count float64, per ...string) adaptive.Rule {
		return adaptive.Rule{Name: name, Per: per, Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(count, time.Minute)}
	}
	with := func(r adaptive.Rule, change func(*adaptive.Rule)) []adaptive.Rule {
		change(&r)
		return []adaptive.Rule{r}
	}
	left := func(rule string, n int) string { return strconv.Quote(rule) + ";r=" + strconv.Itoa(n) }
	allowed := func(rule string, n int) ruling { return ruling{decision: "allow", left: left(rule, n)} }
	refused := func(rule string, seconds int) ruling {
		return ruling{decision: "refuse", rule: rule, retryAfter: seconds, left: left(rule, 0)}
	}
	free := ruling{decision: "allow"}
	ada, bob := adaptive.Request{Resource: "/shop/a", Key: "ada"}, adaptive.Request{Resource: "/shop/a", Key: "bob"}
	at := func(resource string) adaptive.Request { return adaptive.Request{Resource: resource, Key: "ada"} }
	as := func(key string) adaptive.Request { return adaptive.Request{Resource: "/shop/a", Key: key} }
	costing := func(cost int) adaptive.Request { return adaptive.Request{Resource: "/shop/a", Key: "ada", Cost: cost} }
	in := func(region string) adaptive.Request {
		return adaptive.Request{Resource: "/shop/a", Key: "ada", Labels: []adaptive.Label{{Name: "region", Value: region}}}
	}

	return map[string]ruleCase{
		"a quota for each key": {[]adaptive.Rule{perMinute("user", 1, "key")}, []step{
			{0, ada, allowed("user", 0)}, {20 * time.Second, ada, refused("user", 40)},
			{0, bob, allowed("user", 0)}, {40 * time.Second, ada, allowed("user", 0)},
		}},
		"all or nothing": {[]adaptive.Rule{perMinute("all", 3), perMinute("user", 1, "key")}, []step{
			{0, ada, allowed("user", 0)}, {0, ada, refused("user", 60)}, {0, ada, refused("user", 60)}, {0, bob, allowed("user", 0)},
		}},
		"a partner has no limit": {with(perMinute("user", 0), func(r *adaptive.Rule) {
			r.Overrides = []adaptive.Override{{Match: adaptive.Match{Key: []string{"ada"}}, Limit: adaptive.Unlimited()}}
		}), []step{{0, ada, free}, {0, bob, refused("user", 0)}}},
		"a path in any spelling": {with(perMinute("login", 1), func(r *adaptive.Rule) { r.Match.Resource = []string{"/shop/logIn"} }), []step{
			{0, at("/shop/login"), allowed("login", 0)}, {0, at("/shop/LOGIN"), refused("login", 60)}, {0, at("/shop/login;a=1"), refused("login", 60)},
			{0, at("/shop/login%3Ba=1"), refused("login", 60)}, {0, at("/shop/logins"), free},
		}},
		"one quota for a path's spellings": {[]adaptive.Rule{perMinute("path", 1, "resource")}, []step{
			{0, at("/shop/A"), allowed("path", 0)}, {0, at("/shop/a"), refused("path", 60)}, {0, at("/shop/a;1"), refused("path", 60)},
			{0, at("/shop/b"), allowed("path", 0)},
		}},
		"only the exact path loosens": {with(perMinute("all", 2), func(r *adaptive.Rule) {
			r.Overrides = []adaptive.Override{
				{Match: adaptive.Match{Resource: []string{"/shop/Free"}}, Limit: adaptive.Unlimited()},
				{Match: adaptive.Match{Resource: []string{"/shop/admin"}}, Limit: adaptive.Per(0, time.Minute)},
			}
		}), []step{
			{0, at("/shop/Free"), free}, {0, at("/shop/free"), allowed("all", 1)}, {0, at("/shop/Admin"), refused("all", 0)},
			{0, at("/shop/admin;x"), refused("all", 0)}, {0, at("/shop/Ping"), allowed("all", 0)}, {0, at("/shop/ping;x"), refused("all", 60)},
		}},
		"one quota for a scheme's spellings": {[]adaptive.Rule{perMinute("user", 1, "key")}, []step{
			{0, as("Bearer t1"), allowed("user", 0)}, {0, as("bearer t1"), refused("user", 60)}, {0, as("BEARER   t1"), refused("user", 60)},
			{0, as("Bearer T1"), allowed("user", 0)}, {0, as("basic  t1"), allowed("user", 0)}, {0, as("Basic t1"), refused("user", 60)},
		}},
		"labels": {with(perMinute("region", 1, "labels.region"), func(r *adaptive.Rule) {
			r.Match.Labels = map[string][]string{"region": {"*"}}
		}), []step{{0, in("eu"), allowed("region", 0)}, {0, in("eu"), refused("region", 60)}, {0, in("us"), allowed("region", 0)}, {0, ada, free}}},
		"priority": {with(perMinute("low", 0), func(r *adaptive.Rule) { r.Match.Priority = []adaptive.Priority{adaptive.Low} }), []step{
			{0, adaptive.Request{Resource: "/shop/a", Priority: adaptive.Low}, refused("low", 0)}, {0, ada, free},
		}},
		"cost": {[]adaptive.Rule{{Name: "bucket", Limit: adaptive.Per(1, time.Second), Burst: 5}}, []step{
			{0, costing(5), allowed("bucket", 0)}, {0, costing(3), refused("bucket", 3)},
			{0, costing(6), refused("bucket", 0)}, {4 * time.Second, costing(3), allowed("bucket", 1)},
		}},
		"waits by cost": {[]adaptive.Rule{{Name: "pace", Limit: adaptive.Per(1, time.Second), Burst: 5, OnLimit: adaptive.Wait, MaxWait: 2 * time.Second}}, []step{
			{0, costing(5), allowed("pace", 0)}, {0, ada, ruling{decision: "allow", left: left("pace", 0), waited: time.Second}},
			{0, costing(3), refused("pace", 3)},
		}},
		"waits in turn": {[]adaptive.Rule{{Name: "pace", Limit: adaptive.Per(1, time.Second), Burst: 1, OnLimit: adaptive.Wait, MaxWait: 2 * time.Second}}, []step{
			{0, ada, allowed("pace", 0)}, {0, bob, ruling{decision: "allow", left: left("pace", 0), waited: time.Second}},
		}},
		"degrade": {with(perMinute("soft", 1), func(r *adaptive.Rule) { r.OnLimit = adaptive.Degrade }), []step{
			{0, at("/shop/list"), allowed("soft", 0)}, {0, at("/shop/list"), ruling{decision: "degrade", rule: "soft", retryAfter: 60, left: left("soft", 0)}},
		}},
		"a fallback does not soften a rule": {[]adaptive.Rule{perMinute("hard", 0)}, []step{{0, at("/shop/list"), refused("hard", 0)}}},
		"shadow":                            {with(perMinute("trial", 0), func(r *adaptive.Rule) { r.OnLimit = adaptive.Shadow }), []step{{0, ada, free}}},
		"exempt":                            {[]adaptive.Rule{perMinute("closed", 0)}, []step{{0, at("/shop/ping"), free}, {0, ada, refused("closed", 0)}}},
	}
}
