package sidecar

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) {
	// fasthttp keeps one clock for the process, and its pool's cleaner ends only after its next sleep.
	goleak.VerifyTestMain(m, append(redistest.Lingering(),
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.updateServerDate.func1"),
		goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*workerPool).Start.func2"))...)
}

// steadyMemory keeps the test machine's load out of the results.
type steadyMemory struct{}

func (steadyMemory) Read() signals.Reading {
	return signals.Reading{Memory: signals.Value{Value: 0.25, Known: true}}
}

// newSidecar's breakers open at the first failure, for 90 s. Neither a lease that a
// test holds nor a slow machine is taken for overload.
func newSidecar(t testing.TB, maxLeases int, options ...adaptive.Option) *Sidecar {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	l, err := adaptive.New(append([]adaptive.Option{
		adaptive.WithSignals(steadyMemory{}),
		adaptive.WithLogger(quiet),
		adaptive.WithLeaseTimeout(MaxLeaseTTL),
		adaptive.WithMaxDelay(time.Minute),
		adaptive.WithBreaker(breaker.Settings{MinRequests: 1, OpenFor: 90 * time.Second}),
	}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	s, err := New(l, Config{LeaseTimeout: 30 * time.Second, MaxLeases: maxLeases, ShutdownTimeout: time.Minute, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.leases.close)
	return s
}

type received struct {
	status int
	header http.Header
	body   string
}

func (r received) field(name string) string {
	var fields map[string]json.RawMessage
	var text string
	_ = json.Unmarshal([]byte(r.body), &fields)
	_ = json.Unmarshal(fields[name], &text)
	return text
}

func (r received) want(t *testing.T, status int, inBody string) received {
	t.Helper()
	if r.status != status || !strings.Contains(r.body, inBody) {
		t.Errorf("got %d %.300s, want %d with %s", r.status, r.body, status, inBody)
	}
	if r.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the answer may be cached: %v", r.header)
	}
	if r.body != "" && r.header.Get("Content-Type") == "application/json" && !json.Valid([]byte(r.body)) {
		t.Errorf("the body is not JSON: %.300s", r.body)
	}
	return r
}

// post calls the decision handler with no socket, so it can run on fake time.
func (s *Sidecar) post(uri string) received {
	var c fasthttp.RequestCtx
	c.Request.Header.SetMethod(http.MethodPost)
	c.Request.SetRequestURI(uri)
	s.Route(&c)
	r := received{c.Response.StatusCode(), http.Header{}, string(c.Response.Body())}
	for name, value := range c.Response.Header.All() {
		r.header.Add(string(name), string(value))
	}
	return r
}

func (s *Sidecar) lease(t *testing.T, parameters string) string {
	t.Helper()
	return s.post("/allow?lease=true&"+parameters).want(t, http.StatusOK, `"lease"`).field("lease")
}

func (s *Sidecar) report(lease, outcome string) received {
	return s.post("/done?lease=" + lease + "&outcome=" + outcome)
}

func (s *Sidecar) wantHeld(t *testing.T, want int) {
	t.Helper()
	if got := s.status(); got.InFlight != want || got.Leases.Held != want || s.leases.reserved.Load() != int64(want) {
		t.Errorf("%d in flight, %d leases and %d reserved, want %d", got.InFlight, got.Leases.Held, s.leases.reserved.Load(), want)
	}
}

func (s *Sidecar) wantCalls(t *testing.T, want adaptive.Calls) {
	t.Helper()
	if got := s.status().Calls; got != want {
		t.Errorf("calls are %+v, want %+v", got, want)
	}
}
