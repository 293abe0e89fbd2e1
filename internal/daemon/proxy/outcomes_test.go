package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/testkit/testport"
)

func begin(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func withShortTimeout(r *rig) { r.timeout = 200 * time.Millisecond }

func TestUpstreamFailures(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		status  int
	}{
		"a 500":     {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }, 500},
		"no answer": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 502},
		"a hang":    {hang, 504},
		"gRPC's UNAVAILABLE": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Grpc-Status", "14")
		}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, protocol func(*rig)) {
				synctest.Test(t, func(t *testing.T) {
					r := newPipedRig(t, c.handler, protocol, withShortTimeout)
					r.want(r.get("/"), c.status, "")
					r.wantCalls(oneFailure)
				})
			})
		})
	}
}

func TestACallThatTheUpstreamShedIsNoFailure(t *testing.T) {
	for status, grpcStatus := range map[int][]string{http.StatusServiceUnavailable: nil, http.StatusOK: {"14"}} {
		r := newRig(t, service(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Adaptived-Reason"], w.Header()["Grpc-Status"] = []string{"overload"}, grpcStatus
			w.WriteHeader(status)
		}))
		r.want(r.get("/"), status, "")
		r.wantCalls(oneIgnored)
	}
}

func TestTheUpstreamsRefusalsAndFallbacksAreIgnored(t *testing.T) {
	for status, reason := range map[int]string{http.StatusOK: "overload", http.StatusTooManyRequests: "rule", http.StatusServiceUnavailable: "breaker"} {
		r := newRig(t, service(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Adaptived-Reason", reason)
			w.WriteHeader(status)
		}))
		r.want(r.get("/"), status, "")
		r.wantCalls(oneIgnored)
	}
}

func TestABodyThatStopsIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPipedRig(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			begin(w, "part")
			hang(w, r)
		}, withShortTimeout)
		if text, _ := io.ReadAll(r.send("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")); strings.Contains(string(text), " 200 ") {
			t.Errorf("got %q", text)
		}
		r.wantCalls(oneFailure)
	})
}

func TestAnUpstreamThatTakesNoBodyTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPipedRig(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }, withShortTimeout, overH2C)
		r.want(r.do(r.request(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", 4*smallBody)))), http.StatusGatewayTimeout, "")
	})
}

func TestAChunkedAnswerHoldsItsSlotUntilItProvesAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPipedRig(t, func(w http.ResponseWriter, r *http.Request) {
			begin(w, "part")
			hang(w, r)
		})
		start := time.Now()
		wantNext(t, r.get("/").Body, "part")
		if r.wantCalls(oneSuccess); time.Since(start) < streamAfter {
			t.Errorf("the slot was freed after %v", time.Since(start))
		}
	})
}

func TestEventsArriveAtOnceAndHoldNoSlot(t *testing.T) {
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		begin(w, "data: 1\n\n")
		hang(w, r)
	}))
	if wantNext(t, r.get("/").Body, "data: 1\n\n"); r.limiter.Status().Calls != oneSuccess {
		t.Errorf("the calls are %+v", r.limiter.Status().Calls)
	}
}

func TestAHangUpIsNoFailure(t *testing.T) {
	arrived := make(chan struct{})
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) {
		close(arrived)
		hang(w, r)
	}))
	conn := r.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived
	conn.Close()
	if r.wantCalls(oneIgnored); r.log.String() != "" {
		t.Errorf("the log has %s", &r.log)
	}
}

func TestClientsMistakesAreNoFailures(t *testing.T) {
	const post = "POST / HTTP/1.1\r\nHost: a\r\n"
	for name, c := range map[string]struct {
		sent   string
		status int
		calls  adaptive.Calls
	}{
		"a broken chunk":          {post + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n", 400, oneIgnored},
		"a small body that stops": {post + "Content-Length: 9\r\n\r\npart", 408, adaptive.Calls{}},
		"a large body that stops": {post + "Content-Length: 9999999\r\n\r\npart", 408, oneIgnored},
		"a malformed upgrade":     {post + "Connection: upgrade\r\nUpgrade: \xff\r\n\r\n", 400, oneSuccess},
		"a target with no path":   {"GET http:api HTTP/1.1\r\nHost: a\r\n\r\n", 400, adaptive.Calls{}},
		"a malformed trailer":     {post + "Transfer-Encoding: chunked\r\nTrailer: a(b)\r\n\r\n0\r\n\r\n", 400, adaptive.Calls{}},
		"CONNECT":                 {"CONNECT a:80 HTTP/1.1\r\nHost: a\r\n\r\n", 400, adaptive.Calls{}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newPipedRig(t, echoWhole)
				r.want(r.send(c.sent).reply(), c.status, "")
				r.wantCalls(c.calls)
			})
		})
	}
}

// net/http checks neither over HTTP/2, and its client will not send them.
func TestAMalformedMethodOrHostIsNoFailure(t *testing.T) {
	r := newRig(t, "h2c"+strings.TrimPrefix(service(t, echoWhole), "http"))
	for method, host := range map[string]string{"G T": "a", "GET": "a b"} {
		w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		request.Method, request.Host = method, host
		if r.receive(w, request); w.Code != http.StatusBadRequest {
			t.Errorf("%q at %q got %d", method, host, w.Code)
		}
	}
	r.wantCalls(adaptive.Calls{})
}

func TestASlowUploadHoldsNoSlot(t *testing.T) {
	r := newRig(t, service(t, echoWhole), withDefaultMaxClientWait)
	small := r.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nsl")
	streamed := r.send("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nsl\r\n")
	r.wantCalls(oneIgnored)
	must(io.WriteString(small, "ow"))
	must(io.WriteString(streamed, "2\r\now\r\n0\r\n\r\n"))
	r.want(small.reply(), http.StatusOK, "slow")
	r.want(streamed.reply(), http.StatusOK, "slow")
	r.wantCalls(adaptive.Calls{Admitted: 2, Succeeded: 1, Ignored: 1})
}

func TestASlowReaderHoldsNoSlotAndIsDisconnected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := make(chan struct{})
		r := newPipedRig(t, func(w http.ResponseWriter, _ *http.Request) {
			defer close(closed)
			w.Header().Set("Content-Length", "1000000000")
			for err, part := error(nil), make([]byte, 1<<16); err == nil; {
				_, err = w.Write(part)
			}
		})
		r.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
		r.wantCalls(oneSuccess)
		<-closed
	})
}

func TestTheClockChargesEachWaitToWhoeverCausedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock
		var slowUpstream, slowClient atomic.Bool
		c.start(time.Second, defaultMaxClientWait, func() { slowUpstream.Store(true) }, func() { slowClient.Store(true) })
		pass := func(client, upstream time.Duration, wantClient, wantUpstream bool) {
			t.Helper()
			c.awaitClient()
			time.Sleep(client)
			c.doneWithClient()
			time.Sleep(upstream)
			if slowClient.Load() != wantClient || slowUpstream.Load() != wantUpstream {
				t.Fatalf("slow client: %v, slow upstream: %v", slowClient.Load(), slowUpstream.Load())
			}
		}
		pass(defaultMaxClientWait*2/3, 900*time.Millisecond, false, false)
		pass(defaultMaxClientWait*2/3, 900*time.Millisecond, true, false)
		pass(time.Hour, 900*time.Millisecond, true, false)
		pass(0, 1100*time.Millisecond, true, true)
	})
}

// stoppable returns the address of a port that refuses connections until start.
func stoppable(t *testing.T) (address string, start func(http.HandlerFunc)) {
	address = testport.Reserve(t)
	return address, func(handler http.HandlerFunc) {
		s := newService(t, handler)
		s.Listener.Close()
		listener, err := net.Listen("tcp", address)
		if errors.Is(err, syscall.EADDRINUSE) {
			t.Skip("this system does not hand the port back")
		}
		s.Listener = must(listener, err)
		s.Start()
	}
}

func TestADeadUpstreamOpensOneBreakerForEveryPath(t *testing.T) {
	address, start := stoppable(t)
	r := newRig(t, "http://"+address, withPolicy(adaptive.Policy{
		Rules: []adaptive.Rule{{Name: "all", Limit: adaptive.Per(outageAfter+2, time.Hour)}},
		Resources: []adaptive.Resource{
			{Match: []string{"/recommend"}, Fallback: &degrade.Response{Body: "[]"}},
			{Match: []string{"/watched"}, Mode: new(adaptive.Observe)},
		},
	}))
	for id := range outageAfter {
		r.want(r.get(fmt.Sprint("/items/", id)), http.StatusBadGateway, "")
	}
	for range 5 {
		refused, degraded := r.get("/items/new"), r.get("/recommend")
		r.want(refused, http.StatusServiceUnavailable, "")
		r.want(degraded, http.StatusOK, "[]")
		if refused.Header.Get("Adaptived-Reason") != "breaker" || refused.Header.Get("Retry-After") != "1" || degraded.Header.Get("Adaptived-Decision") != "degrade" {
			t.Fatalf("the headers are %v and %v", refused.Header, degraded.Header)
		}
	}
	r.want(r.get("/readyz"), http.StatusBadGateway, "")
	r.want(r.get("/watched"), http.StatusBadGateway, "")
	if lines := strings.Count(r.log.String(), "\n"); lines > 4 {
		t.Errorf("the log has %d lines: %s", lines, &r.log)
	}

	start(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "back") })
	eventually(t, "the outage end", func() bool { return r.upstream.outage.retryAfter() == 0 })
	// The refused calls spent none of the quota.
	r.want(r.get("/recommend"), http.StatusOK, "back")
}

func TestOneClientCannotCloseTheUpstream(t *testing.T) {
	r := newRig(t, service(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			panic(http.ErrAbortHandler)
		}
	}))
	for id := range 2 * outageAfter {
		r.want(r.get(fmt.Sprint("/crash-", id)), http.StatusBadGateway, "")
	}
	r.want(r.get("/"), http.StatusOK, "")
}

func TestALoopEndsAtOnce(t *testing.T) {
	listener := loopback()
	r := newRig(t, "http://"+listener.Addr().String(), func(r *rig) {
		r.listener.Close()
		r.listener = listener
	})
	r.want(r.get("/"), http.StatusLoopDetected, "leads back")
	r.wantCalls(oneFailure)
}

func TestAPlainLoopIsFoundBeforeServing(t *testing.T) {
	for _, c := range []struct {
		upstream, listen string
		loops            bool
	}{
		{"http://127.0.0.1:7072", "127.0.0.1:7072", true},
		{"h2c://LocalHost:7072", "127.0.0.1:7072", true},
		{"http://[::1]", "[::]:80", true},
		{"http://127.0.0.1:3000", "127.0.0.1:7072", false},
		{"http://127.0.0.1:7072", "192.0.2.1:7072", false},
		{"http://app:7072", "[::]:7072", false},
	} {
		u := upstream{url: must(parseUpstream(c.upstream))}
		if u.isAt(must(net.ResolveTCPAddr("tcp", c.listen))) != c.loops {
			t.Errorf("%+v is wrong", c)
		}
	}
}

func TestShutdownFinishesCallsAndThenCancelsTheRest(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/socket":
			echoUpgraded(w, r)
		case "/slow":
			close(arrived)
			<-finish
		}
	}))
	r.want(r.get("/readyz"), http.StatusOK, "")
	r.Drain()
	r.want(r.get("/readyz"), http.StatusServiceUnavailable, "shutting down")
	if got := r.get("/livez"); got.StatusCode != http.StatusOK || !got.Close {
		t.Errorf("while draining, got %d with Close %v", got.StatusCode, got.Close)
	}
	socket, slow := r.send(upgrade), r.send("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	if got := socket.reply(); strings.Join(got.Header["Connection"], ",") != "Upgrade" {
		t.Errorf("the upgrade has the headers %v", got.Header)
	}
	<-arrived

	limit, giveUp := context.WithCancel(t.Context())
	stopped, closing := make(chan error), make(chan struct{}, 2)
	r.server.RegisterOnShutdown(func() { closing <- struct{}{} })
	go func() { stopped <- r.Shutdown(limit) }()
	<-closing
	close(finish)
	r.want(slow.reply(), http.StatusOK, "")
	wantEcho(t, socket, socket.reader, "still here")
	giveUp()
	if err := <-stopped; !errors.Is(err, context.Canceled) {
		t.Errorf("Shutdown returned %v", err)
	}
	if _, err := socket.reader.ReadByte(); err == nil {
		t.Error("the socket is still open")
	}
}
