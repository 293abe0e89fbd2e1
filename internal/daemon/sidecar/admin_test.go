package sidecar

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
)

func TestTheDaemonIsTunedAndShown(t *testing.T) {
	s := newSidecar(t, 10)
	r := start(t, s, listen(t))
	// curl -d calls any body a form.
	r.send(http.MethodPut, r.admin+"/tuning", formType, `{"mode":"strict"}`).want(t, http.StatusOK, `"mode": "strict"`)
	r.get(r.admin+"/").want(t, http.StatusOK, "<title>adaptived</title>")
	r.get(r.admin+"/live").want(t, http.StatusOK, "In force: strict")
	r.send(http.MethodDelete, r.admin+"/tuning", "", "").want(t, http.StatusOK, `"mode": "adaptive"`)
	if mode := s.limiter.Mode(); mode != adaptive.Adaptive {
		t.Errorf("the mode is %v", mode)
	}
}

func TestResetGivesOneCallerItsQuotaBack(t *testing.T) {
	daily := adaptive.Per(1, 24*time.Hour)
	s := newSidecar(t, 10, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{
		{Name: "login", Per: []string{"address", "labels.app"}, Limit: daily}, {Name: "slots", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(9)},
	}}))
	r := start(t, s, listen(t))
	const call = "/allow?address=192.0.2.1&label.app=a"
	reset := func(query string) received { return r.send(http.MethodPost, r.admin+"/reset?"+query, "", "") }
	s.post(call).want(t, http.StatusOK, "allow")
	r.get(r.admin+"/reset?rule=login").want(t, http.StatusMethodNotAllowed, "POST")
	reset("key=a").want(t, http.StatusBadRequest, "rule is missing")
	reset("rule=logn").want(t, http.StatusNotFound, "logn")
	reset("rule=slots").want(t, http.StatusBadRequest, "counts nothing over time")
	reset("rule=login&key=192.0.2.1").want(t, http.StatusBadRequest, "label.app")
	s.post(call).want(t, http.StatusTooManyRequests, "login")
	reset("rule=login&key=192.0.2.1&label.app=a").want(t, http.StatusNoContent, "")
	s.post(call).want(t, http.StatusOK, "allow")
}

func TestOnlyMetricsAndHealthAreOpenOffLoopback(t *testing.T) {
	s := newSidecar(t, 10)
	for token, refusal := range map[string]int{"": http.StatusForbidden, "secret": http.StatusUnauthorized} {
		dashboard, err := adaptiveadmin.New(s.limiter, adaptiveadmin.WithToken(token))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(dashboard.Close)
		handler := s.adminHandler(dashboard)
		for path, want := range map[string]int{
			"/metrics": http.StatusOK, "/healthz": http.StatusOK,
			"/": refusal, "/live": refusal, "/status": refusal, "/tuning": refusal, "/explain": refusal, "/reset": refusal, "/metrics/../status": refusal,
		} {
			w := httptest.NewRecorder() // httptest's requests come from off loopback, and name a host
			if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil)); w.Code != want {
				t.Errorf("with token %q, %s gave %d, want %d", token, path, w.Code, want)
			}
		}
	}
}

func TestTheConfiguredTokenOpensTheAdminListener(t *testing.T) {
	s := newSidecar(t, 10)
	s.config.AdminToken = "secret"
	r := start(t, s, listen(t))
	for sent, want := range map[string]int{"wrong": http.StatusUnauthorized, "secret": http.StatusOK} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.admin+"/explain", nil)
		request.Header = http.Header{"Authorization": {"Bearer " + sent}, "X-Forwarded-For": {"192.0.2.7"}, "Connection": {"close"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != want {
			t.Errorf("%s gave %d, want %d", sent, response.StatusCode, want)
		}
	}
	s.config.AdminToken = "two words"
	if err := s.config.Validate(); err == nil || !strings.Contains(err.Error(), "admin-token") {
		t.Errorf("a bad token gave %v", err)
	}
}
