package sidecar

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/degrade"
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

// interfaces lists the ways in. Each must give the rulings of ruleCases.
func interfaces() map[string]func(*testing.T, *Sidecar, adaptive.Request) ruling {
	return map[string]func(*testing.T, *Sidecar, adaptive.Request) ruling{
		"Admit":      askAdmit,
		"middleware": askMiddleware,
		"allow": func(_ *testing.T, s *Sidecar, r adaptive.Request) ruling {
			return rulingOf(s.post("/allow?" + queryOf(r)))
		},
		"allow with a lease": func(t *testing.T, s *Sidecar, r adaptive.Request) ruling {
			answer := s.post("/allow?lease=true&" + queryOf(r))
			if answer.status == http.StatusOK {
				s.report(answer.field("lease"), "success").want(t, http.StatusNoContent, "")
			}
			return rulingOf(answer)
		},
	}
}

func askAdmit(t *testing.T, s *Sidecar, r adaptive.Request) (got ruling) {
	d, err := s.limiter.Admit(t.Context(), r)
	d.Done(adaptive.Success)
	if quota, matched := d.Quota(); matched {
		got.left = strconv.Quote(quota.Rule) + ";r=" + strconv.Itoa(quota.Remaining)
	}
	switch {
	case err == nil:
		got.decision = "allow"
		return got
	case !errors.Is(err, adaptive.ErrLimited):
		t.Fatal(err)
	case d.Degrade:
		got.decision = "degrade"
	default:
		got.decision = "refuse"
	}
	if got.rule = d.Rule; d.RetryAfter != adaptive.Never {
		got.retryAfter = int((d.RetryAfter + time.Second - 1) / time.Second)
	}
	return got
}

func askMiddleware(_ *testing.T, s *Sidecar, r adaptive.Request) ruling {
	w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, r.Resource, nil)
	request.RemoteAddr = "127.0.0.1:4711"
	request.Header.Set("X-Api-Key", r.Key)
	request.Header.Set("X-Priority", r.Priority.String())
	for _, label := range r.Labels {
		request.Header.Set("X-"+label.Name, label.Value)
	}
	// No header gives a cost.
	withCost := adaptivehttp.WithRequest(func(request *http.Request) adaptive.Request {
		described := adaptivehttp.Describe(s.limiter, request)
		described.Cost = r.Cost
		return described
	})
	if r.Cost == 0 {
		withCost = nil
	}
	adaptivehttp.Handler(s.limiter, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), withCost).ServeHTTP(w, request)
	return rulingOf(reply{status: w.Code, header: w.Header()})
}

func queryOf(r adaptive.Request) string {
	query := url.Values{"resource": {r.Resource}, "key": {r.Key}, "priority": {r.Priority.String()}, "cost": {strconv.Itoa(r.Cost)}}
	for _, label := range r.Labels {
		query.Set(labelPrefix+label.Name, label.Value)
	}
	return query.Encode()
}

func rulingOf(r reply) ruling {
	got := ruling{decision: r.header.Get("Adaptived-Decision"), rule: r.header.Get("Adaptived-Rule")}
	if got.decision == "" && r.status == http.StatusOK {
		got.decision = "allow"
	}
	got.retryAfter, _ = strconv.Atoi(r.header.Get("Retry-After"))
	got.left, _, _ = strings.Cut(r.header.Get("RateLimit"), ";t=")
	return got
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
	ada, bob := adaptive.Request{Resource: "/a", Key: "ada"}, adaptive.Request{Resource: "/a", Key: "bob"}
	at := func(resource string) adaptive.Request { return adaptive.Request{Resource: resource, Key: "ada"} }
	costing := func(cost int) adaptive.Request { return adaptive.Request{Resource: "/a", Key: "ada", Cost: cost} }
	in := func(region string) adaptive.Request {
		return adaptive.Request{Resource: "/a", Key: "ada", Labels: []adaptive.Label{{Name: "region", Value: region}}}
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
		"labels": {with(perMinute("region", 1, "labels.region"), func(r *adaptive.Rule) {
			r.Match.Labels = map[string][]string{"region": {"*"}}
		}), []step{{0, in("eu"), allowed("region", 0)}, {0, in("eu"), refused("region", 60)}, {0, in("us"), allowed("region", 0)}, {0, ada, free}}},
		"priority": {with(perMinute("low", 0), func(r *adaptive.Rule) { r.Match.Priority = []adaptive.Priority{adaptive.Low} }), []step{
			{0, adaptive.Request{Resource: "/a", Priority: adaptive.Low}, refused("low", 0)}, {0, ada, free},
		}},
		"cost": {[]adaptive.Rule{{Name: "bucket", Limit: adaptive.Per(1, time.Second), Burst: 5}}, []step{
			{0, costing(5), allowed("bucket", 0)}, {0, costing(3), refused("bucket", 3)},
			{0, costing(6), refused("bucket", 0)}, {4 * time.Second, costing(3), allowed("bucket", 1)},
		}},
		"wait": {[]adaptive.Rule{{Name: "pace", Limit: adaptive.Per(1, time.Second), Burst: 5, OnLimit: adaptive.Wait, MaxWait: 2 * time.Second}}, []step{
			{0, costing(5), allowed("pace", 0)}, {0, ada, ruling{decision: "allow", left: left("pace", 0), waited: time.Second}},
			{0, costing(3), refused("pace", 3)},
		}},
		"degrade": {with(perMinute("soft", 1), func(r *adaptive.Rule) { r.OnLimit = adaptive.Degrade }), []step{
			{0, at("/list"), allowed("soft", 0)}, {0, at("/list"), ruling{decision: "degrade", rule: "soft", retryAfter: 60, left: left("soft", 0)}},
		}},
		"a fallback does not soften a rule": {[]adaptive.Rule{perMinute("hard", 0)}, []step{{0, at("/list"), refused("hard", 0)}}},
		"shadow":                            {with(perMinute("trial", 0), func(r *adaptive.Rule) { r.OnLimit = adaptive.Shadow }), []step{{0, ada, free}}},
		"exempt":                            {[]adaptive.Rule{perMinute("closed", 0)}, []step{{0, at("/ping"), free}, {0, ada, refused("closed", 0)}}},
	}
}

func TestEveryInterfaceGivesTheSameRulings(t *testing.T) {
	for name, c := range ruleCases() {
		for way, ask := range interfaces() {
			t.Run(name+"/"+way, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := newSidecar(t, 10, adaptive.WithPolicy(adaptive.Policy{
						Identify: adaptive.Identify{KeyHeader: "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"region": "X-Region"}},
						Rules:    c.rules,
						Resources: []adaptive.Resource{
							{Match: []string{"/ping"}, Exempt: true},
							{Match: []string{"/list"}, Fallback: &degrade.Response{Body: "[]"}},
						},
					}))
					for i, step := range c.steps {
						time.Sleep(step.after)
						asked := time.Now()
						got := ask(t, s, step.request)
						if got.waited = time.Since(asked); got != step.want {
							t.Errorf("step %d: got %+v, want %+v", i, got, step.want)
						}
					}
				})
			})
		}
	}
}
