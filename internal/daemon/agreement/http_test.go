package agreement

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/sidecartest"
)

// headersOf gives what the policy's identify section reads. No header gives a cost.
func headersOf(r adaptive.Request) http.Header {
	header := http.Header{"X-Api-Key": {r.Key}, "X-Priority": {r.Priority.String()}}
	for _, label := range r.Labels {
		header.Set("X-"+label.Name, label.Value)
	}
	return header
}

func rulingOf(allowed bool, header http.Header) ruling {
	got := ruling{decision: header.Get("Adaptived-Decision"), rule: header.Get("Adaptived-Rule")}
	if allowed {
		got.decision = "allow"
	}
	got.retryAfter, _ = strconv.Atoi(header.Get("Retry-After"))
	got.left, _, _ = strings.Cut(header.Get("RateLimit"), ";t=")
	return got
}

// worked is the status of the real work, and of no fallback.
const worked = http.StatusAccepted

func work(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(worked) }

func askMiddleware(_ *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	var withCost adaptivehttp.Option
	if r.Cost != 0 {
		withCost = adaptivehttp.WithRequest(func(request *http.Request) adaptive.Request {
			described := adaptivehttp.Describe(daemon.Limiter, request)
			described.Cost = r.Cost
			return described
		})
	}
	w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, r.Resource, nil)
	request.RemoteAddr, request.Header = "127.0.0.1:4711", headersOf(r)
	adaptivehttp.Handler(daemon.Limiter, http.HandlerFunc(work), withCost).ServeHTTP(w, request)
	return rulingOf(w.Code == worked, w.Header())
}

func transportTo(serve func(net.Listener) error) *http.Transport {
	dial := serveInMemory(serve)
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
}

func askThrough(t *testing.T, transport http.RoundTripper, r adaptive.Request) ruling {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://shop"+r.Resource, nil)
	request.Header = headersOf(r)
	response, err := transport.RoundTrip(request)
	if refused, ok := errors.AsType[*adaptivehttp.RefusedError](err); ok {
		header := http.Header{}
		refused.SetHeaders(header.Set)
		return rulingOf(false, header)
	} else if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return rulingOf(response.StatusCode == worked, response.Header)
}

func askTransport(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	server := &http.Server{Handler: http.HandlerFunc(work)}
	t.Cleanup(func() { server.Close() })
	described := adaptivehttp.WithRequest(func(*http.Request) adaptive.Request { return r })
	return askThrough(t, adaptivehttp.Transport(daemon.Limiter, transportTo(server.Serve), described), r)
}

// askProxy starts an upstream on real time. It keeps no connection open, which would stop fake time.
func askProxy(t *testing.T) func(*testing.T, sidecartest.Daemon, adaptive.Request) ruling {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		work(w, r)
	}))
	t.Cleanup(upstream.Close)
	return func(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
		server, err := proxy.New(daemon.Limiter, proxy.Config{Upstream: upstream.URL, Timeout: proxy.DefaultTimeout, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
		return askThrough(t, transportTo(server.Serve), r)
	}
}

// post calls the decision listener with no socket, so that it can run on fake time.
func post(daemon sidecartest.Daemon, uri string, header http.Header) *fasthttp.Response {
	var request fasthttp.Request
	request.Header.SetMethod(http.MethodPost)
	request.SetRequestURI(uri)
	for name := range header {
		request.Header.Set(name, header.Get(name))
	}
	var c fasthttp.RequestCtx
	c.Init(&request, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, nil)
	daemon.Route(&c)
	return &c.Response
}

func rulingOfAnswer(t *testing.T, answer *fasthttp.Response, refusal int) ruling {
	if status := answer.StatusCode(); status != http.StatusOK && status != refusal {
		t.Errorf("the status is %d, want 200 or %d", status, refusal)
	}
	header := http.Header{}
	for name, value := range answer.Header.All() {
		header.Add(string(name), string(value))
	}
	return rulingOf(answer.StatusCode() == http.StatusOK, header)
}

func queryOf(r adaptive.Request) string {
	query := url.Values{"resource": {r.Resource}, "key": {r.Key}, "priority": {r.Priority.String()}, "cost": {strconv.Itoa(r.Cost)}}
	for _, label := range r.Labels {
		query.Set("label."+label.Name, label.Value)
	}
	return query.Encode()
}

func askAllow(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return rulingOfAnswer(t, post(daemon, "/allow?"+queryOf(r), nil), http.StatusTooManyRequests)
}

func askAllowWithLease(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	answer := post(daemon, "/allow?lease=true&"+queryOf(r), nil)
	var body struct{ Lease string }
	if err := json.Unmarshal(answer.Body(), &body); err != nil {
		t.Fatal(err)
	}
	if answer.StatusCode() == http.StatusOK {
		if done := post(daemon, "/done?outcome=success&lease="+body.Lease, nil); done.StatusCode() != http.StatusNoContent {
			t.Errorf("/done answered %s", done.Body())
		}
	}
	return rulingOfAnswer(t, answer, http.StatusTooManyRequests)
}

func forwardedHeadersOf(r adaptive.Request) http.Header {
	header := headersOf(r)
	header.Set("X-Forwarded-Uri", r.Resource)
	return header
}

func askAuth(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return rulingOfAnswer(t, post(daemon, "/auth", forwardedHeadersOf(r)), http.StatusTooManyRequests)
}

func askAuthAsEnvoy(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return rulingOfAnswer(t, post(daemon, "/auth"+r.Resource, headersOf(r)), http.StatusTooManyRequests)
}

func askAuthNginx(t *testing.T, daemon sidecartest.Daemon, r adaptive.Request) ruling {
	return rulingOfAnswer(t, post(daemon, "/auth-nginx", forwardedHeadersOf(r)), http.StatusForbidden)
}
