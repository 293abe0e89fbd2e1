package adaptiveadmin

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func (h *Handler) wantTuning(t *testing.T, method, body, want string) {
	t.Helper()
	w := answer(h, localRequest(method, "/tuning", body))
	if got := strings.Join(strings.Fields(w.Body.String()), ""); w.Code != http.StatusOK || got != want {
		t.Errorf("%s %s gave %d %s, want %s", method, body, w.Code, got, want)
	}
}

const untuned = `{"alpha":0.8,"beta":1.2,"mode":"adaptive","min_qps":10,"max_qps":0}`

func TestTuningHoldsUntilItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHandler(t, "")
		h.wantTuning(t, http.MethodPut, `{"alpha":0.9,"max_qps":500}`,
			`{"alpha":0.9,"beta":1.2,"mode":"adaptive","min_qps":10,"max_qps":500,"tuning":{"alpha":0.9,"max_qps":500}}`)
		h.wantTuning(t, http.MethodDelete, "", untuned)

		tuned := `{"alpha":0.8,"beta":2,"mode":"strict","min_qps":10,"max_qps":0,"tuning":{"mode":"strict","beta":2,"until":"` +
			time.Now().Add(time.Minute).Format(time.RFC3339) + `"}}`
		h.wantTuning(t, http.MethodPut, ` {"beta": 2, "mode": "strict", "ttl": "1m"}`+"\n", tuned)
		time.Sleep(59 * time.Second)
		h.wantTuning(t, http.MethodGet, "", tuned)
		time.Sleep(2 * time.Second)
		h.wantTuning(t, http.MethodGet, "", untuned)
	})
}

func TestBadTuningNamesTheCauseAndChangesNothing(t *testing.T) {
	h := newHandler(t, "")
	check := func(r *http.Request, status int, cause string) {
		t.Helper()
		w := answer(h, r)
		var got apiError
		if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || w.Code != status || !strings.Contains(got.Message, cause) {
			t.Errorf("got %d %s, want %d with %s", w.Code, w.Body, status, cause)
		}
		h.wantTuning(t, http.MethodGet, "", untuned)
	}
	for body, cause := range map[string]string{
		``:                                "must be one JSON object",
		`null`:                            "must be one JSON object",
		`[{"beta":2}]`:                    "must be one JSON object",
		`beta=2`:                          "must be one JSON object",
		`{"beta":2`:                       "unexpected end",
		`{"beta":2} x`:                    "'x' after top-level value",
		`{"beta":2}}`:                     "after top-level value",
		`{"beta":2}{"beta":3}`:            "after top-level value",
		`{}`:                              "sets nothing",
		`{"ttl":"1m"}`:                    "sets nothing",
		`{"beta":2,"aplha":1}`:            `"aplha" is unknown`,
		`{"beta":2,"beta":3}`:             "beta is given twice",
		`{"beta":2,"alpha":0}`:            "alpha is 0, and must be above 0",
		`{"beta":1,"alpha":2}`:            "at most 1; beta is 1",
		`{"beta":2,"alpha":null}`:         "alpha is null",
		`{"beta":"2"}`:                    `beta is "2"`,
		`{"beta":1e999}`:                  "beta is 1e999",
		`{"beta":2,"mode":"fast"}`:        `mode is "fast"`,
		`{"beta":2,"mode":1}`:             "mode is 1",
		`{"beta":2,"max_qps":5}`:          "max_qps is 5, and must be at least min_qps",
		`{"beta":2,"ttl":300}`:            "ttl is 300",
		`{"beta":2,"ttl":"0s"}`:           `ttl is "0s"`,
		`{"beta":2,"ttl":"-1m"}`:          `ttl is "-1m"`,
		strings.Repeat(" ", 1<<13) + `{}`: "at most 4096 bytes",
	} {
		check(localRequest(http.MethodPut, "/tuning", body), http.StatusBadRequest, cause)
	}
	check(localRequest(http.MethodPut, "/tuning?ttl=1m", `{"beta":2}`), http.StatusBadRequest, "ttl=1m")
	check(localRequest(http.MethodPost, "/tuning", `{"beta":2}`), http.StatusMethodNotAllowed, "PUT, DELETE")
	check(localRequest(http.MethodPut, "/admin/tuning", `{"beta":2}`), http.StatusNotFound, "StripPrefix")
}
