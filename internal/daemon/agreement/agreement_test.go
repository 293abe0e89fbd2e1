// Package agreement tests that every way in gives the same rulings on one table of cases.
package agreement

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

// way is an interface, with what it cannot express.
type way struct {
	ask func(*testing.T, sidecartest.Daemon, adaptive.Request) ruling
	// noCost leaves out the cases that give one.
	noCost bool
	// noFallback refuses where the others degrade.
	noFallback bool
	// noQuotaOnAllow and noQuotaOnRefusal say nothing of what is left.
	noQuotaOnAllow, noQuotaOnRefusal bool
}

func ways(t *testing.T) map[string]way {
	return map[string]way{
		"Admit":              {ask: askAdmit},
		"middleware":         {ask: askMiddleware},
		"reverse proxy":      {ask: askProxy(t), noCost: true},
		"Transport":          {ask: askTransport, noQuotaOnAllow: true},
		"allow":              {ask: askAllow},
		"allow with a lease": {ask: askAllowWithLease},
		"auth":               {ask: askAuth, noCost: true},
		"auth as Envoy":      {ask: askAuthAsEnvoy, noCost: true},
		"auth-nginx":         {ask: askAuthNginx, noCost: true},
		"gRPC unary server":  {ask: askUnaryServer, noFallback: true, noQuotaOnAllow: true},
		"gRPC stream server": {ask: askStreamServer, noFallback: true, noQuotaOnAllow: true},
		"gRPC unary client":  {ask: askUnaryClient, noFallback: true, noQuotaOnAllow: true, noQuotaOnRefusal: true},
		"gRPC stream client": {ask: askStreamClient, noFallback: true, noQuotaOnAllow: true, noQuotaOnRefusal: true},
		"Envoy service":      {ask: askEnvoy},
	}
}

// expressed is r as w can say it.
func (w way) expressed(r ruling) ruling {
	if allowed := r.decision == "allow"; allowed && w.noQuotaOnAllow || !allowed && w.noQuotaOnRefusal {
		r.left = ""
	}
	if w.noFallback && r.decision == "degrade" {
		r.decision = "refuse"
	}
	return r
}

func TestEveryInterfaceGivesTheSameRulings(t *testing.T) {
	for wayName, w := range ways(t) {
		for name, c := range ruleCases() {
			if w.noCost && slices.ContainsFunc(c.steps, func(s step) bool { return s.request.Cost != 0 }) {
				continue
			}
			t.Run(name+"/"+wayName, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { c.run(t, w) }) })
		}
	}
}

func (c ruleCase) run(t *testing.T, w way) {
	daemon := sidecartest.New(t, adaptive.Policy{
		Identify: adaptive.Identify{KeyHeader: "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"region": "X-Region"}},
		Rules:    c.rules,
		Resources: []adaptive.Resource{
			{Match: []string{"/shop/ping"}, Exempt: true},
			{Match: []string{"/shop/list"}, Fallback: &degrade.Response{Body: "[]"}},
		},
	})
	for i, step := range c.steps {
		time.Sleep(step.after)
		asked := time.Now()
		got, want := w.ask(t, daemon, step.request), w.expressed(step.want)
		if got.waited = time.Since(asked); got != want {
			t.Errorf("step %d: got %+v, want %+v", i, got, want)
		}
	}
}

func askAdmit(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) (got ruling) {
	d, err := daemon.Limiter.Admit(t.Context(), r)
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
		got.retryAfter = secondsUp(d.RetryAfter)
	}
	return got
}

func secondsUp(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }
