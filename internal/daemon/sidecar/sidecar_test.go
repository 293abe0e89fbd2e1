package sidecar

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/adaptived/adaptived/adaptive"
)

// running is a Sidecar on real sockets.
type running struct {
	t                *testing.T
	decisions, admin string
	client           *http.Client
	// stop returns what Serve did.
	stop func() error
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func start(t *testing.T, s *Sidecar, decisions net.Listener) running {
	admin, served := listen(t), make(chan error)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	go func() { served <- s.Serve(ctx, decisions, admin) }()
	r := running{t, decisions.Addr().String(), admin.Addr().String(), &http.Client{Transport: new(http.Transport)}, sync.OnceValue(func() error {
		cancel()
		return <-served
	})}
	t.Cleanup(func() {
		if ctx.Err() == nil {
			s.config.ShutdownTimeout = 0 // a graceful shutdown polls only every 100 ms
		}
		r.client.CloseIdleConnections()
		if err := r.stop(); err != nil {
			t.Error(err)
		}
	})
	return r
}

func (r running) send(method, url, contentType, body string) received {
	r.t.Helper()
	request, err := http.NewRequest(method, "http://"+url, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	request.Header.Set("Content-Type", contentType)
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return receivedOf(response)
}

func (r running) get(url string) received { return r.send(http.MethodGet, url, "", "") }

func receivedOf(response *http.Response) received {
	body, _ := io.ReadAll(response.Body)
	return received{response.StatusCode, response.Header, string(body)}
}

// rawConn sends what an HTTP client would not.
type rawConn struct {
	t *testing.T
	net.Conn
	answers *bufio.Reader
}

func (r running) dial() rawConn {
	conn, err := net.Dial("tcp", r.decisions)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	return rawConn{r.t, conn, bufio.NewReader(conn)}
}

func (c rawConn) roundTrip(text string) received {
	c.t.Helper()
	_, _ = io.WriteString(c, text) // the server may answer and close before it has read everything
	response, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	return receivedOf(response)
}

// beginCall leaves a call to /allow in flight, with 5 bytes of body to come.
func (r running) beginCall() rawConn {
	conn := r.dial()
	conn.roundTrip("POST /allow HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 5\r\nContent-Type: " + formType + "\r\n\r\n")
	return conn
}

func TestPathsAndMethods(t *testing.T) {
	s := newSidecar(t, 10)
	r := start(t, s, listen(t))
	for _, c := range []struct {
		method, url   string
		status        int
		inBody, allow string
	}{
		{"GET", r.decisions + "/allow", 200, `{"decision":"allow"}`, ""},
		{"POST", r.decisions + "/allow", 200, `{"decision":"allow"}`, ""},
		{"HEAD", r.decisions + "/allow", 405, "", "GET, POST"},
		{"PUT", r.decisions + "/allow", 405, "method is PUT", "GET, POST"},
		{"GET", r.decisions + "/done", 405, "only POST", "POST"},
		{"GET", r.decisions + "/healthz", 200, healthy, ""},
		{"HEAD", r.decisions + "/healthz", 200, "", ""},
		{"POST", r.decisions + "/healthz", 405, "GET", "GET, HEAD"},
		{"GET", r.decisions + "/metrics", 404, "--admin-listen", ""},
		{"GET", r.decisions + "/%22", 404, "/allow", ""},
		{"GET", r.admin + "/healthz", 200, healthy, ""},
		{"HEAD", r.admin + "/status", 200, "", ""},
		{"POST", r.admin + "/status", 405, "method is POST", "GET, HEAD"},
		{"GET", r.admin + "/allow", 404, "--listen", ""},
	} {
		if got := r.send(c.method, c.url, "", "").want(t, c.status, c.inBody).header.Get("Allow"); got != c.allow {
			t.Errorf("%s %s: Allow is %q, want %q", c.method, c.url, got, c.allow)
		}
	}
	s.wantCalls(t, adaptive.Calls{Admitted: 2, Succeeded: 2})
}

func TestBodies(t *testing.T) {
	s := newSidecar(t, 10)
	r := start(t, s, listen(t))
	allow := r.decisions + "/allow?key=a"
	for _, c := range []struct{ method, contentType, body, want string }{
		{"POST", formType, "key=b", "more than once"},
		{"POST", formType, "cost=-1", "cost"},
		{"GET", formType, "cost=-1", "cost"},
		{"POST", formType, "resource=%", "resource"},
		{"POST", formType, `{"cost":2}`, "the body is JSON"},
		{"POST", "application/json", `["cost"]`, "application/json"},
		{"POST", "multipart/form-data; boundary=x", "--x--", "multipart/form-data"},
		{"POST", "", "cost=2", "Content-Type"},
	} {
		r.send(c.method, allow, c.contentType, c.body).want(t, http.StatusBadRequest, c.want)
	}
	lease := r.send(http.MethodPost, allow, strings.ToUpper(formType)+"; charset=UTF-8", "lease=true").field("lease")
	r.send(http.MethodPost, r.decisions+"/done", formType, "outcome=success&lease="+lease).want(t, http.StatusNoContent, "")
	s.wantCalls(t, adaptive.Calls{Admitted: 1, Succeeded: 1})
}

func TestSizes(t *testing.T) {
	r := start(t, newSidecar(t, 10), listen(t))
	escaped := func(bytes int) string { return strings.Repeat("%FF", bytes) }
	r.get(r.decisions+"/allow?resource="+escaped(adaptive.MaxResourceBytes)+"&key="+escaped(adaptive.MaxKeyBytes)).want(t, http.StatusOK, "allow")
	r.get(r.decisions+"/allow?key="+escaped(10_000)).want(t, http.StatusBadRequest, "key is 10000 bytes")
	tooLarge := strings.Repeat("k", maxBodyBytes+1)
	for request, want := range map[string]string{
		"GET /allow?key=" + strings.Repeat("k", maxHeadBytes-len("GET /allow?key=")):                  "key may be at most 1024",
		"POST /allow HTTP/1.1\r\nHost: test\r\nContent-Length: 9999999\r\n\r\n" + tooLarge:            "too large",
		"POST /done HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n" + tooLarge: "too large",
		"hello\r\n\r\n": "not valid HTTP",
	} {
		r.dial().roundTrip(request).want(t, http.StatusBadRequest, want)
	}
}

func TestABodyCutShortIsNotObeyed(t *testing.T) {
	s := newSidecar(t, 10)
	conn := start(t, s, listen(t)).dial()
	_, _ = io.WriteString(conn, "POST /allow HTTP/1.1\r\nHost: test\r\nContent-Length: 99999\r\nContent-Type: "+formType+"\r\n\r\nkey=a"+strings.Repeat("&", 20_000))
	_ = conn.Conn.(*net.TCPConn).CloseWrite()
	conn.roundTrip("").want(t, http.StatusBadRequest, "not valid HTTP")
	s.wantCalls(t, adaptive.Calls{})
}

func TestNamesOutliveTheConnectionsBuffers(t *testing.T) {
	s := newSidecar(t, 10)
	conn := start(t, s, listen(t)).dial()
	post := func(uri string) received {
		return conn.roundTrip("POST " + uri + " HTTP/1.1\r\nHost: test\r\nContent-Length: 0\r\n\r\n")
	}
	lease := post("/allow?resource=/aaa&key=one&lease=true").field("lease")
	post("/allow?resource=/bbb&key=two").want(t, http.StatusOK, "allow")
	post("/done?outcome=failure&lease="+lease).want(t, http.StatusNoContent, "")
	post("/allow?resource=/bbb&key=two").want(t, http.StatusOK, "allow")
	if open := s.status().Breakers; len(open) != 1 || open[0].Resource != "/aaa" {
		t.Errorf("the open breakers are %+v, want /aaa", open)
	}
	post("/allow?resource=/aaa&key=one").want(t, http.StatusTooManyRequests, "breaker")
}

func TestStatusAndMetrics(t *testing.T) {
	s := newSidecar(t, 10, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(1e6))
	r := start(t, s, listen(t))
	s.report(s.lease(t, "resource=secret&key=secret"), "failure")
	s.post("/allow?resource=secret&key=secret")
	s.post("/allow")
	s.lease(t, "")

	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(r.get(r.admin+"/status").want(t, http.StatusOK, `"held": 1`).body), &fields); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"alpha": "0.8", "beta": "1.2", "mode": `"strict"`, "in_flight": "1", "cpu": "null", "memory": "0.25", "goroutines": "null",
		"max_success_qps": "", "threshold": "", "brake": "", "concurrency_limit": "",
	} {
		if got := string(fields[name]); got == "" || got != cmp.Or(want, got) {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}

	r.wantMetrics(
		`mode{mode="strict"} 1`, `enforcing_cause{cause="strict"} 1`, "admitted_total 3", "in_flight 1", "leases 1", "memory_ratio 0.25",
		`completed_total{outcome="failure"} 1`, `completed_total{outcome="success"} 1`, `refused_total{reason="breaker"} 1`,
		`refused_total{reason="overload"} 0`, `breakers{state="open"} 1`, `breakers{state="half-open"} 0`)
}

// wantMetrics also checks that the page is well formed, and that no caller's "secret" is on it.
func (r running) wantMetrics(lines ...string) {
	t := r.t
	t.Helper()
	metrics := r.get(r.admin+"/metrics").want(t, http.StatusOK, "").body
	for _, want := range lines {
		if !strings.Contains(metrics, "\nadaptived_"+want+"\n") {
			t.Errorf("no adaptived_%s in:\n%s", want, metrics)
		}
	}
	for line := range strings.Lines(metrics) {
		ours := strings.HasPrefix(line, "#") || strings.HasPrefix(line, "adaptived_")
		if !ours || strings.Contains(line, "secret") || strings.Contains(line, "adaptived_cpu") {
			t.Errorf("unwanted line %q", line)
		}
	}
	if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestShutdownFinishesTheCallInFlight(t *testing.T) {
	s := newSidecar(t, 10)
	r := start(t, s, listen(t))
	s.lease(t, "")
	idle, busy := r.dial(), r.beginCall()
	idle.roundTrip("GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n")

	var stopping sync.WaitGroup
	stopping.Go(func() { _ = r.stop() })
	if _, err := idle.answers.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("an idle connection ended with %v", err)
	}
	busy.roundTrip("key=a").want(t, http.StatusOK, "allow")
	stopping.Wait()
	s.wantHeld(t, 0)
}

func TestShutdownHasATimeLimit(t *testing.T) {
	s := newSidecar(t, 10)
	s.config.ShutdownTimeout = time.Millisecond
	r := start(t, s, listen(t))
	stalled := r.beginCall()
	if err := r.stop(); err != nil {
		t.Error(err)
	}
	// Had Serve waited, the call would have timed out by now.
	stalled.roundTrip("key=a").want(t, http.StatusOK, "allow")
}

func TestShutdownBeforeServing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := newSidecar(t, 10).Serve(ctx, listen(t), listen(t)); err != nil {
		t.Error(err)
	}
}

// failingOnce is a listener whose first Accept fails.
type failingOnce struct {
	net.Listener
	errno  syscall.Errno
	failed bool
}

func (l *failingOnce) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", l.errno)}
	}
	return l.Listener.Accept()
}

func TestBrokenListenerEndsServe(t *testing.T) {
	err := newSidecar(t, 10).Serve(t.Context(), &failingOnce{Listener: listen(t), errno: syscall.EINVAL}, listen(t))
	if !errors.Is(err, syscall.EINVAL) {
		t.Errorf("Serve returned %v", err)
	}
}
