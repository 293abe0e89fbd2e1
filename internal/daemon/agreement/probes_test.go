package agreement

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

// probeBurst is how many checks one address may make at once.
const probeBurst = 20

func fiveForAll(t *testing.T) sidecartest.Daemon {
	return sidecartest.New(t, adaptive.Policy{
		Identify: adaptive.Identify{KeyHeader: "X-Api-Key"},
		Rules:    []adaptive.Rule{{Name: "all", Limit: adaptive.Per(5, time.Hour)}},
	})
}

func TestProbesAreExemptOnlyAtAProbesPace(t *testing.T) {
	const grpcCheck = "/grpc.health.v1.Health/Check"
	all := ways(t)
	for name, path := range map[string]string{
		"middleware": "/health", "reverse proxy": "/actuator/health/readiness", "Envoy service": "/-/ready", "auth as Envoy": grpcCheck,
		"gRPC stream server": grpcCheck, "gRPC unary client": grpcCheck, "gRPC stream client": grpcCheck,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				daemon := fiveForAll(t)
				passes := func() (passed int) {
					for i := range 30 {
						if all[name].ask(t, daemon, adaptive.Request{Resource: path, Key: fmt.Sprint("key-", i)}).decision == "allow" {
							passed++
						}
					}
					return passed
				}
				first := passes()
				time.Sleep(time.Second)
				if later := passes(); first != probeBurst+5 || later != probeBurst {
					t.Errorf("%d passed, and a second later %d", first, later)
				}
			})
		})
	}
}

func TestAFloodThroughABalancerLeavesItsOwnChecksExempt(t *testing.T) {
	for name, passes := range map[string]func(daemon sidecartest.Daemon, peer, forwardedFor string) bool{
		"middleware": func(daemon sidecartest.Daemon, peer, forwardedFor string) bool {
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/healthz?q=work", nil)
			if r.RemoteAddr = peer + ":4711"; forwardedFor != "" {
				r.Header.Set("X-Forwarded-For", forwardedFor)
			}
			adaptivehttp.Handler(daemon.Limiter, http.HandlerFunc(work)).ServeHTTP(w, r)
			return w.Code == worked
		},
		"auth": func(daemon sidecartest.Daemon, peer, forwardedFor string) bool {
			var r fasthttp.Request
			if r.SetRequestURI("/auth/healthz?q=work"); forwardedFor != "" {
				r.Header.Set("X-Forwarded-For", forwardedFor)
			}
			var c fasthttp.RequestCtx
			c.Init(&r, &net.TCPAddr{IP: net.ParseIP(peer)}, nil)
			daemon.Route(&c)
			return c.Response.StatusCode() == http.StatusOK
		},
	} {
		for _, balancer := range []string{"127.0.0.1", "10.0.0.1"} {
			synctest.Test(t, func(t *testing.T) {
				daemon, passed := fiveForAll(t), 0
				for range 200 {
					if passes(daemon, balancer, "203.0.113.7") {
						passed++
					}
				}
				if own := passes(daemon, balancer, ""); passed != probeBurst+5 || !own {
					t.Errorf("%s from %s: %d of the flood passed; the balancer's own check: %v", name, balancer, passed, own)
				}
			})
		}
	}
}
