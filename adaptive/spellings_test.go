package adaptive_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// atPath takes a resource and its aliases.
func atPath(names ...string) adaptive.Request {
	return adaptive.Request{Resource: names[0], Aliases: names[1:]}
}

func onPaths(p ...string) adaptive.Match { return adaptive.Match{Resource: p} }

func TestARuleMeetsAPathInAnySpellingAndANameInOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{
			{Name: "closed", Match: onPaths("/api/login", "/Admin/*", "sendSMS", "*.PNG"), Limit: hourly(0)},
		}}))
		for resource, want := range map[string]int{
			"/API/Login": 0, "/api/login;a=1": 0, "/api;x/login": 0, "/x/..;/api/login": 0, "/api%3Bx/login": 0,
			"/admin/x": 0, "/ADMIN/../x": 0, "/x/..;/admin/": 0, "/a.png": 0, "sendSMS": 0, "a.PNG": 0,
			"/api/logins": 1, "/x;/api/login": 1, "sendsms": 1, "a.png": 1,
		} {
			equal(t, resource, passes(l, atPath(resource), 1), want)
		}
	})
}

func TestNoSpellingGetsALooserLimitThanItsPath(t *testing.T) {
	rule := adaptive.Rule{Name: "r", Limit: hourly(5), Overrides: []adaptive.Override{
		{Match: onPaths("/api/export", "/public/*", "/café"), Limit: hourly(8)},
		{Match: onPaths("/api/trial"), OnLimit: new(adaptive.Shadow)},
		{Match: onPaths("/api/burst"), Limit: adaptive.Per(3, time.Second)},
		{Match: onPaths("/api/*"), Limit: hourly(2)},
		{Match: onPaths("/admin/*"), Limit: hourly(0), When: new(adaptive.Schedule)},
		{Match: onPaths("/spiky"), Limit: adaptive.Per(3, time.Second)},
	}}
	for want, requests := range map[int][]adaptive.Request{
		10: {atPath("/api/trial")},
		8:  {atPath("/api/export"), atPath("/api/export", "/api/export/"), atPath("/public/aB;c"), atPath("/public/"), atPath("/café", "/caf%C3%A9")},
		5:  {atPath("/Public/a"), atPath("/public/..;/x"), atPath("/public/a", "/work/../public/a")},
		3:  {atPath("/api/burst"), atPath("/spiky"), atPath("/SPIKY")},
		2:  {atPath("/API/x"), atPath("/API/export"), atPath("/api/Trial"), atPath("/api/Burst"), atPath("/public/..;/api/x"), atPath("/x", "/api/../x")},
		0:  {atPath("/Admin/x"), atPath("/admin", "/admin/"), atPath("/public/..;/admin/x")},
	} {
		for _, r := range requests {
			bubble(t, fmt.Sprint(r.Resource, r.Aliases), func(t *testing.T) {
				l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}}))
				equal(t, "passes", passes(l, r, 10), want)
				counts := l.Status().Rules[0]
				equal(t, "calls counted", counts.Passed+counts.Shadowed+counts.Refused, 10)
				x, err := l.Explain(t.Context(), r)
				is(t, err, nil)
				equal(t, "rules explained", len(x.Rules), 1)
				equal(t, "room", x.Rules[0].HasRoom, false)
			})
		}
	}
}

func TestAQuotaForEachResourceCoversEveryReadingOfAPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "r", Per: []string{"resource"}, Limit: hourly(2)}}}))
		equal(t, "at first", passes(l, atPath("/API/login;1"), 3), 2)
		equal(t, "the plain path", passes(l, atPath("/api/login"), 1), 0)
		equal(t, "a slash in a parameter", passes(l, atPath("/api;x/y/login", "/api;x%2Fy/login"), 1), 0)
		equal(t, "names", passes(l, atPath("job"), 3)+passes(l, atPath("Job"), 3), 4)
	})
}

func TestNoSpellingGetsALooserEntryThanItsPath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withResources(
			adaptive.Resource{Match: patterns("/static/*"), Exempt: true},
			adaptive.Resource{Match: patterns("/static/render"), Isolate: true},
			adaptive.Resource{Match: patterns("/Report"), Priority: adaptive.Low, Isolate: true},
			adaptive.Resource{Match: patterns("/pay"), Priority: adaptive.High, Mode: new(adaptive.Strict)},
			adaptive.Resource{Match: patterns("/beta/*"), Mode: new(adaptive.Observe), Isolate: true},
		))
		for want, requests := range map[string][]adaptive.Request{
			"/static/* adaptive normal":      {atPath("/static/aB;c")},
			"/static/render adaptive normal": {atPath("/static/Render"), atPath("/static/render;x")},
			"/Report adaptive low":           {atPath("/report"), atPath("/static/..;/REPORT"), atPath("/beta/..;/report"), atPath("/x", "/report")},
			"/pay strict high":               {atPath("/pay"), atPath("/pay", "/pay/")},
			"/pay strict normal":             {atPath("/PAY")},
			"/beta/* observe normal":         {atPath("/beta/X")},
			" adaptive normal":               {atPath("/Static/a"), atPath("/static/..;/x"), atPath("/Beta/x"), atPath("/beta/x", "/work/../beta/x")},
		} {
			for _, r := range requests {
				x, err := l.Explain(t.Context(), r)
				is(t, err, nil)
				equal(t, fmt.Sprint(r.Resource, r.Aliases), fmt.Sprintf("%s %v %v", x.Entry, x.Mode, x.Priority), want)
			}
		}
	})
}

func TestATokenIsOneCallerUnderAnySchemeOrNone(t *testing.T) {
	limiter := func(t *testing.T, header string) *adaptive.Limiter {
		rule := perKey("r", hourly(5))
		for limit, keys := range [][]string{{"blocked", "bearer banned", "10.*"}, {"t1", "Bearer 1*"}, {"Basic *"}} {
			rule.Overrides = append(rule.Overrides, adaptive.Override{Match: adaptive.Match{Key: keys}, Limit: hourly(float64(limit))})
		}
		return newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Identify: adaptive.Identify{KeyHeader: header}, Rules: []adaptive.Rule{rule}}))
	}
	bubble(t, "from Authorization", func(t *testing.T) {
		l := limiter(t, "authorization")
		for want, keys := range map[int][]string{
			0: {"Bearer blocked", "token  blocked", "Bearer banned", "banned", "ApiKey banned", "10.0.0.1"},
			1: {"Bearer t1", "bearer 10.0.0.1"},
			2: {"basic  dTpw"},
			5: {"Bearer t2", "Bearer T2", "192.0.2.7", "Token 192.0.2.7", ""},
		} {
			for _, key := range keys {
				equal(t, key, passes(l, adaptive.Request{Key: key}, 9), want)
			}
		}
		for _, key := range []string{"t2", "bearer t2", "Bearer \t t2", "Token t2", "header:192.0.2.7"} {
			equal(t, "spent by "+key, passes(l, adaptive.Request{Key: key}, 1), 0)
		}
	})
	bubble(t, "a name from elsewhere", func(t *testing.T) {
		equal(t, "passes", passes(limiter(t, "X-User"), adaptive.Request{Key: "Token t1"}, 9), 5)
	})
}
