package agreement

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

func TestRetryAfterIsRoundedUpAndARetryThenPasses(t *testing.T) {
	request := adaptive.Request{Resource: "/shop/a", Key: "ada"}
	allowed := ruling{decision: "allow", left: `"r";r=0`}
	for name, w := range ways(t) {
		for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.LeakyBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
			for period, seconds := range map[time.Duration]int{200 * time.Millisecond: 1, 2500 * time.Millisecond: 3, 2 * time.Second: 2} {
				if algorithm == adaptive.SlidingWindow {
					seconds = secondsUp(period + period/10) // a call fades out over a tenth more
				}
				c := ruleCase{[]adaptive.Rule{{Name: "r", Algorithm: algorithm, Limit: adaptive.Per(1, period)}}, []step{
					{0, request, allowed},
					{0, request, ruling{decision: "refuse", rule: "r", retryAfter: seconds, left: allowed.left}},
					{time.Duration(seconds) * time.Second, request, allowed},
				}}
				t.Run(fmt.Sprint(name, "/", algorithm, "/", period), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { c.run(t, w) }) })
			}
		}
	}
}

// from is a listener whose clients all seem to be at one address.
type from struct {
	net.Listener
	peer net.Addr
}

func (l from) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return connFrom{conn, l.peer}, err
}

type connFrom struct {
	net.Conn
	peer net.Addr
}

func (c connFrom) RemoteAddr() net.Addr { return c.peer }

// passCheck reports whether a request from its peer passes, given its X-Forwarded-For.
type passCheck func(forwardedFor string) bool

func throughAuth(uri string) func(*testing.T, sidecartest.Daemon, net.Addr) passCheck {
	return func(_ *testing.T, daemon sidecartest.Daemon, peer net.Addr) passCheck {
		return func(forwardedFor string) bool {
			var request fasthttp.Request
			request.SetRequestURI(uri)
			request.Header.Set("X-Forwarded-Uri", "/shop/a")
			request.Header.Set("X-Forwarded-For", forwardedFor)
			var c fasthttp.RequestCtx
			c.Init(&request, peer, nil)
			daemon.Route(&c)
			return c.Response.StatusCode() == http.StatusOK
		}
	}
}

func throughProxy(t *testing.T, daemon sidecartest.Daemon, peer net.Addr) passCheck {
	upstream := httptest.NewServer(http.HandlerFunc(work))
	t.Cleanup(upstream.Close)
	server, err := proxy.New(daemon.Limiter, proxy.Config{Upstream: upstream.URL, Timeout: proxy.DefaultTimeout, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	transport := transportTo(func(l net.Listener) error { return server.Serve(from{l, peer}) })
	return func(forwardedFor string) bool {
		request := adaptive.Request{Resource: "/shop/a", Labels: []adaptive.Label{{Name: "Forwarded-For", Value: forwardedFor}}}
		return askThrough(t, transport, request).decision == "allow"
	}
}

func TestChangingXForwardedForMintsNoQuota(t *testing.T) {
	const client = "203.0.113.7"
	for name, open := range map[string]func(*testing.T, sidecartest.Daemon, net.Addr) passCheck{
		"auth": throughAuth("/auth"), "auth as Envoy": throughAuth("/auth/shop/a"), "auth-nginx": throughAuth("/auth-nginx"), "reverse proxy": throughProxy,
	} {
		for peer, appended := range map[string]string{client: "", "127.0.0.6": "", "10.0.0.1": ", " + client} {
			daemon := sidecartest.New(t, adaptive.Policy{
				Identify: adaptive.Identify{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}},
				Rules:    []adaptive.Rule{{Name: "r", Per: []string{"key"}, Limit: adaptive.Per(5, time.Hour)}},
			})
			passes, passed := open(t, daemon, &net.TCPAddr{IP: net.ParseIP(peer), Port: 4711}), 0
			for i := range 100 {
				if passes(fmt.Sprint("198.51.100.", i, appended)) {
					passed++
				}
			}
			key := peer
			if appended != "" {
				key = client
			}
			if _, err := daemon.Limiter.Allow(t.Context(), adaptive.Request{Key: key}); passed != 5 || err == nil {
				t.Errorf("%s from %s: %d passed, and one more for %s got %v", name, peer, passed, key, err)
			}
		}
	}
}

func TestNoEscapeOrParameterInAPathEscapesItsRule(t *testing.T) {
	rule := adaptive.Rule{Name: "login", Match: adaptive.Match{Resource: []string{"/api/login"}}, Limit: adaptive.Per(0, time.Minute)}
	c := ruleCase{rules: []adaptive.Rule{rule}}
	for _, path := range []string{"/API/Login", "/api;x/login", "/x/..;/api/login", "/api%3Bx/login", "/api;x%2Fy/%4Cogin", "/a/b/..;/../api/login"} {
		c.steps = append(c.steps, step{0, adaptive.Request{Resource: path}, ruling{decision: "refuse", rule: "login", left: `"login";r=0`}})
	}
	all := ways(t)
	for _, name := range []string{"middleware", "reverse proxy", "allow", "auth", "auth as Envoy", "auth-nginx", "Envoy service"} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { c.run(t, all[name]) }) })
	}
}
