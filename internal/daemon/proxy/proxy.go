// Package proxy is a reverse proxy that guards one upstream service with an
// [adaptive.Limiter]. It tells the limiter of the upstream's latency and failures,
// and keeps those of the clients out of both.
package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/adapter/identify"
	"github.com/adaptived/adaptived/internal/adapter/linger"
	"github.com/adaptived/adaptived/internal/daemon/connlimit"
)

// DefaultTimeout is the usual Config.Timeout.
const DefaultTimeout = 30 * time.Second

// MaxConnections is the bound to give [connlimit] for the listener.
const MaxConnections = 16384

const (
	maxHeaderBytes = 128 << 10
	headerTimeout  = 10 * time.Second
	// stallTimeout is how long a client may send or take no byte of a body.
	stallTimeout = time.Minute
	// idleTimeout outlasts the 10 minutes for which some load balancers keep a connection.
	idleTimeout = 11 * time.Minute
	// maxStreams is high so that calls queue in the limiter, not unseen in their client.
	maxStreams = 1000
	warnEvery  = 10 * time.Second
)

// Config holds a Server's settings. Every field is needed.
type Config struct {
	// Upstream is an http, https or h2c URL with no path.
	Upstream string
	// Timeout is how long the upstream may keep a call waiting.
	Timeout time.Duration
	Logger  *slog.Logger
}

// Server is the proxy. Call Shutdown to end it.
type Server struct {
	limiter       *adaptive.Limiter
	timeout       time.Duration
	maxClientWait time.Duration
	upstream      *upstream
	// name marks the requests that have been through this proxy.
	name   string
	logger *slog.Logger
	// unreported counts the failed calls since failureWarning last let a line through.
	unreported     atomic.Int64
	failureWarning rate.Sometimes

	server               *http.Server
	guarded, guardedGRPC http.Handler
	reverse              *httputil.ReverseProxy

	// buffered is the size of the bodies held in memory.
	buffered atomic.Int64
	draining atomic.Bool
	// tunnels are the upgraded connections, which net/http forgets.
	tunnels sync.WaitGroup
	// cancelAll ends lifetime, and so every call.
	lifetime  context.Context
	cancelAll context.CancelFunc
}

// New returns a Server for l. An error names the flag that is wrong.
func New(l *adaptive.Limiter, config Config) (*Server, error) {
	target, err := parseUpstream(config.Upstream)
	if config.Timeout <= 0 {
		err = errors.Join(err, fmt.Errorf("upstream-timeout is %v, and must be above 0", config.Timeout))
	}
	if err != nil {
		return nil, err
	}
	lifetime, cancelAll := context.WithCancel(context.Background())
	s := &Server{
		limiter: l, timeout: config.Timeout, maxClientWait: defaultMaxClientWait, lifetime: lifetime, cancelAll: cancelAll,
		upstream: newUpstream(lifetime, target, config.Logger),
		name:     "adaptived-" + rand.Text()[:10],
		logger:   config.Logger, failureWarning: rate.Sometimes{Interval: warnEvery},
	}
	// What net/http logs is one call's error, which a busy client would repeat without end.
	debugLog := slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	s.reverse = &httputil.ReverseProxy{
		Rewrite:        s.rewrite,
		Transport:      s.upstream,
		BufferPool:     new(CopyBuffers),
		ErrorLog:       debugLog,
		ModifyResponse: func(r *http.Response) error { callIn(r.Request.Context()).answer(r); return nil },
		ErrorHandler:   func(_ http.ResponseWriter, r *http.Request, err error) { callIn(r.Context()).fail(err) },
	}
	forward, outage := http.HandlerFunc(s.forward), adaptivehttp.WithOutage(s.upstream.outage.retryAfter)
	s.guarded = adaptivehttp.Handler(l, forward, outage)
	s.guardedGRPC = adaptivehttp.Handler(l, forward, outage, adaptivehttp.WithRefusal(refuseGRPC))
	s.server = &http.Server{
		Handler:           http.HandlerFunc(s.receive),
		BaseContext:       func(net.Listener) context.Context { return lifetime },
		ConnContext:       connlimit.WithConn,
		ErrorLog:          debugLog,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, SendPingTimeout: stallTimeout, WriteByteTimeout: stallTimeout},
	}
	s.server.Protocols.SetHTTP1(true)
	s.server.Protocols.SetUnencryptedHTTP2(true)
	return s, nil
}

// Upstream returns the upstream's URL without its credentials.
func (s *Server) Upstream() string { return s.upstream.url.Scheme + "://" + s.upstream.url.Host }

// ConnectFailure returns the last failure to connect to the upstream, or nil if it has been reached since.
func (s *Server) ConnectFailure() *adaptiveadmin.ConnectFailure {
	return s.upstream.outage.lastFailure.Load()
}

// CheckListener returns an error if the upstream is plainly at the address where
// the proxy is to listen. A less direct loop is answered with 508.
func (s *Server) CheckListener(address net.Addr) error {
	if s.upstream.isAt(address) {
		return fmt.Errorf("--upstream is %s, where the proxy itself listens: give the service's address, or change --proxy-listen", s.Upstream())
	}
	return nil
}

// Serve answers on listener until Shutdown, and then returns nil.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Drain makes /readyz fail, and asks each client that calls to connect anew.
// Calls are still served.
func (s *Server) Drain() { s.draining.Store(true) }

// Shutdown closes the listener and waits for the calls in flight, streams and
// WebSockets too. When ctx ends it cancels them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.Drain()
	defer s.upstream.close()
	defer s.cancelAll()
	if err := s.server.Shutdown(ctx); err != nil {
		s.server.Close()
		return err
	}
	stop := context.AfterFunc(ctx, s.cancelAll)
	if s.tunnels.Wait(); !stop() {
		return ctx.Err()
	}
	return nil
}

// receive does what must come before the limiter sees a request.
func (s *Server) receive(w http.ResponseWriter, r *http.Request) {
	client := connlimit.In(r.Context())
	client.Busy()
	defer client.Idle()
	draining := s.draining.Load()
	if draining {
		w.Header().Set("Connection", "close")
	}
	switch {
	case draining && r.URL.Path == "/readyz":
		reject(w, r, "shutting down", http.StatusServiceUnavailable)
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		// No rule could match such a target.
		reject(w, r, "the request's target must be a path", http.StatusBadRequest)
	case !canBeSent(r):
		reject(w, r, "the request's method, host or Trailer header is malformed", http.StatusBadRequest)
	case slices.ContainsFunc(r.Header[loopHeader], func(line string) bool { return strings.Contains(line, s.name) }):
		s.logFailure(errLoop)
		reject(w, r, errLoop.Error(), http.StatusLoopDetected)
	case r.ContentLength == 0:
		s.guard(w, r)
	default:
		s.receiveBody(w, r)
	}
	if r.ProtoMajor == 1 {
		// net/http sends the end of the answer after this returns.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout))
	}
}

// reject answers a request that the limiter is not to see.
func reject(w http.ResponseWriter, r *http.Request, text string, status int) {
	linger.Error(w, r, text, status)
	client := connlimit.In(r.Context())
	client.Idle()
	defer client.Busy()
	linger.Discard(w, r)
}

func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	if identify.IsGRPC(r) {
		s.guardedGRPC.ServeHTTP(w, r)
	} else {
		s.guarded.ServeHTTP(w, r)
	}
}

// logFailure says why calls fail, without a line for each.
func (s *Server) logFailure(err error) {
	s.unreported.Add(1)
	due := false
	if s.failureWarning.Do(func() { due = true }); due { // Do holds a lock, and the log may block
		s.logger.Warn("the upstream gave no answer", "calls_since_last_line", s.unreported.Swap(0), "error", err)
	}
}

// canBeSent checks what net/http's client does and its server does not. The
// client's error would pass for a failure of the upstream.
func canBeSent(r *http.Request) bool {
	for name := range r.Trailer {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	// A method is a token, as a header's name is.
	return httpguts.ValidHeaderFieldName(r.Method) && httpguts.ValidHostHeader(r.Host)
}
