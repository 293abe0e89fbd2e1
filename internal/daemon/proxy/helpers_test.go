package proxy

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noSignals keeps the test machine's load out of the results.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// rig is a real proxy on loopback.
type rig struct {
	*Server
	t        *testing.T
	listener net.Listener
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	log      logBook
	client   *http.Client
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func loopback() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// newRig serves once each adjustment is made.
func newRig(t *testing.T, upstream string, adjustments ...func(*rig)) *rig {
	r := &rig{t: t, listener: loopback(), dial: new(net.Dialer).DialContext, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	logger := slog.New(slog.NewTextHandler(&r.log, nil))
	l := must(adaptive.New(adaptive.WithSignals(noSignals{}), adaptive.WithLogger(slog.New(slog.DiscardHandler))))
	r.Server = must(New(l, Config{Upstream: upstream, Timeout: time.Minute, Logger: logger}))
	r.maxClientWait = time.Hour // or a busy machine would pass for a slow client
	for _, adjust := range adjustments {
		adjust(r)
	}
	served := make(chan error, 1)
	go func() { served <- r.Serve(r.listener) }()
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		_ = r.Shutdown(t.Context()) // which has ended
		l.Close()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return r
}

func withPolicy(p adaptive.Policy) func(*rig) {
	return func(r *rig) {
		if err := r.limiter.SetPolicy(p); err != nil {
			r.t.Fatal(err)
		}
	}
}

func withDefaultMaxClientWait(r *rig) { r.maxClientWait = defaultMaxClientWait }

func overH2C(r *rig) {
	transport := r.client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetUnencryptedHTTP2(true)
}

func onBothProtocols(t *testing.T, test func(t *testing.T, protocol func(*rig))) {
	t.Run("HTTP1", func(t *testing.T) { test(t, func(*rig) {}) })
	t.Run("HTTP2", func(t *testing.T) { test(t, overH2C) })
}

func newService(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(s.Close)
	return s
}

func service(t *testing.T, handler http.HandlerFunc) string {
	s := newService(t, handler)
	s.Start()
	return s.URL
}

func (r *rig) request(method, path string, body io.Reader) *http.Request {
	return must(http.NewRequestWithContext(r.t.Context(), method, "http://"+r.listener.Addr().String()+path, body))
}

// reply is a response whose body the test's end closes.
type reply struct{ *http.Response }

func (r *rig) do(request *http.Request) reply {
	r.t.Helper()
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { response.Body.Close() })
	return reply{response}
}

func (r *rig) get(path string) reply { return r.do(r.request(http.MethodGet, path, nil)) }

func (r *rig) want(got reply, status int, body string) {
	r.t.Helper()
	if text, err := io.ReadAll(got.Body); got.StatusCode != status || !strings.Contains(string(text), body) || err != nil {
		r.t.Fatalf("got %d %.200q and error %v, want %d %q", got.StatusCode, text, err, status, body)
	}
}

// wire is a client that writes its own bytes.
type wire struct {
	net.Conn
	reader *bufio.Reader
}

func (r *rig) send(text string) wire {
	conn := must(r.dial(r.t.Context(), "tcp", r.listener.Addr().String()))
	r.t.Cleanup(func() { conn.Close() })
	must(io.WriteString(conn, text))
	return wire{conn, bufio.NewReader(conn)}
}

func (w wire) reply() reply {
	return reply{must(http.ReadResponse(w.reader, nil))} //nolint:bodyclose // the connection is closed
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for ; !holds(); time.Sleep(2 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatal("never saw ", what)
		}
	}
}

// wantCalls waits until no call holds a slot.
func (r *rig) wantCalls(want adaptive.Calls) {
	r.t.Helper()
	var got adaptive.Calls
	eventually(r.t, "the calls end", func() bool {
		got = r.limiter.Status().Calls
		return got.Admitted >= want.Admitted && got.Admitted == got.Succeeded+got.Failed+got.Ignored
	})
	if got != want {
		r.t.Errorf("the calls are %+v, want %+v", got, want)
	}
}

var (
	oneSuccess = adaptive.Calls{Admitted: 1, Succeeded: 1}
	oneFailure = adaptive.Calls{Admitted: 1, Failed: 1}
	oneIgnored = adaptive.Calls{Admitted: 1, Ignored: 1}
)

func echo(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	buffer := make([]byte, 32<<10)
	for err := error(nil); err == nil; {
		var n int
		n, err = r.Body.Read(buffer)
		_, _ = w.Write(buffer[:n])
		_ = control.Flush()
	}
}

func echoWhole(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

const upgrade = "GET /socket HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

func echoUpgraded(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"))
	_, _ = io.Copy(conn, conn)
}

func wantEcho(t *testing.T, to io.Writer, from io.Reader, text string) {
	t.Helper()
	must(io.WriteString(to, text))
	wantNext(t, from, text)
}

func wantNext(t *testing.T, from io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != text {
		t.Fatalf("read %q and error %v, want %q", got, err, text)
	}
}
