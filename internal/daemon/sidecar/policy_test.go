package sidecar

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

func withRules(rules ...adaptive.Rule) adaptive.Option {
	return adaptive.WithPolicy(adaptive.Policy{Rules: rules})
}

func perKey(name string, count float64) adaptive.Rule {
	return adaptive.Rule{Name: name, Per: []string{"key"}, Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(count, time.Hour)}
}

func TestBodiesOfRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		soft, closed := perKey("软", 1), perKey("closed", 0)
		soft.Match.Resource, soft.OnLimit = []string{"/soft*"}, adaptive.Degrade
		closed.Match.Resource = []string{"/closed"}
		s := newSidecar(t, 10, adaptive.WithPolicy(adaptive.Policy{
			Rules: []adaptive.Rule{soft, closed},
			Resources: []adaptive.Resource{
				{Match: []string{"/soft/list", "/closed", "/broken"}, Fallback: &degrade.Response{Body: "\"none\"\n"}},
			},
		}))
		s.post("/allow?resource=/soft").want(t, http.StatusOK, "allow")
		const fallback = `,"fallback":{"status":200,"content_type":"text/plain; charset=utf-8","body":"\"none\"\u000a"}}`
		for resource, want := range map[string]string{
			"/soft":      `{"decision":"degrade","reason":"rule","rule":"软","retry_after_ms":3600000}`,
			"/soft/list": `{"decision":"degrade","reason":"rule","rule":"软","retry_after_ms":3600000` + fallback,
			"/closed":    `{"decision":"refuse","reason":"rule","rule":"closed"}`,
		} {
			s.post("/allow?resource="+resource).want(t, http.StatusTooManyRequests, want)
		}
		s.report(s.lease(t, "resource=/broken"), "failure")
		s.post("/allow?resource=/broken").want(t, http.StatusTooManyRequests,
			`{"decision":"degrade","reason":"breaker","rule":"","retry_after_ms":90000`+fallback)
	})
}

func TestAFullLeaseTableHeedsTheResource(t *testing.T) {
	s := newSidecar(t, 1, adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{
		{Match: []string{"/ping"}, Exempt: true},
		{Match: []string{"/watched"}, Mode: new(adaptive.Observe)},
		{Match: []string{"/soft"}, Mode: new(adaptive.Lenient)},
	}}))
	for held := range 2 {
		s.report(s.lease(t, "resource=/ping"), "failure").want(t, http.StatusNoContent, "")
		s.wantHeld(t, held)
		s.lease(t, "resource=/watched")
	}
	s.post("/allow?lease=true").want(t, http.StatusTooManyRequests, `"refuse","reason":"overload"`)
	s.post("/allow?lease=true&resource=/soft").want(t, http.StatusTooManyRequests, `"degrade","reason":"overload"`)
	if got := s.status().Leases.Overflowed; got != 3 {
		t.Errorf("%d calls overflowed, want the 3 that were not exempt", got)
	}
}

func TestALeaseHoldsASlotInAConcurrencyRule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSidecar(t, 10, withRules(adaptive.Rule{Name: "one", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)}))
		s.lease(t, "lease_ttl=5m")
		pass(5*time.Minute - 1)
		s.post("/allow").want(t, http.StatusTooManyRequests, `"rule":"one"`)
		pass(1)
		s.lease(t, "")
	})
}

func TestExplain(t *testing.T) {
	s := newSidecar(t, 10, withRules(perKey("per-user", 7)))
	r := start(t, s, listen(t))
	s.post("/allow?key=secret&cost=3")
	explain := r.admin + "/explain"
	for _, got := range []received{
		r.get(explain + "?key=secret&lease=true"),
		r.send(http.MethodPost, explain, formType, "key=secret"),
	} {
		if got.want(t, http.StatusOK, `"per-user"`).want(t, http.StatusOK, `"remaining": 4`); strings.Contains(got.body, "secret") {
			t.Errorf("the key is in %s", got.body)
		}
	}
	r.get(explain+"?user=1").want(t, http.StatusBadRequest, "is unknown")
	r.get(explain+"?key=%zz").want(t, http.StatusBadRequest, "two hex digits")
	r.send(http.MethodPost, explain, "application/json", `{"key":1}`).want(t, http.StatusBadRequest, "JSON")
	// On a socket, net/http would linger for half a second over the unread body.
	tooLarge := httptest.NewRecorder()
	s.adminPages().ServeHTTP(tooLarge, httptest.NewRequest(http.MethodPost, "/explain", strings.NewReader(strings.Repeat("&", maxBodyBytes+1))))
	received{tooLarge.Code, tooLarge.Header(), tooLarge.Body.String()}.want(t, http.StatusBadRequest, "at most")
	r.send(http.MethodPut, explain, "", "").want(t, http.StatusMethodNotAllowed, "GET, POST")
	r.get(r.decisions+"/explain").want(t, http.StatusNotFound, "--admin-listen")
	s.wantCalls(t, adaptive.Calls{Admitted: 1, Succeeded: 1})
}

func TestMetricsOfThePolicy(t *testing.T) {
	trial := perKey(`"试"`, 0)
	trial.OnLimit = adaptive.Shadow
	s := newSidecar(t, 10, withRules(perKey("per-user", 2), trial), adaptive.WithMaxKeys(5000))
	r := start(t, s, listen(t))
	for range 3 {
		s.post("/allow?resource=secret&key=secret")
	}
	r.wantMetrics("policy_rules 2", "policy_last_reload_successful 1", "policy_reload_failures_total 0", "waiting 0",
		`refused_total{reason="rule"} 1`, `rule_calls_total{result="passed",rule="per-user"} 2`, "keys_limit 5000",
		`rule_calls_total{result="refused",rule="per-user"} 1`, `rule_calls_total{result="shadowed",rule="\"试\""} 2`)

	_ = s.limiter.Reload(func() (adaptive.Policy, error) { return adaptive.Policy{}, errors.New("no such file") })
	r.wantMetrics("policy_rules 2", "policy_last_reload_successful 0", "policy_reload_failures_total 1")
	r.get(r.admin+"/status").want(t, http.StatusOK, "no such file")
}
