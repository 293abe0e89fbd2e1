package proxy

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
)

func TestRequestsAndAnswersPassUnchanged(t *testing.T) {
	const target = "//a/../b%2Fc?x=1;y=%zz"
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "<html> %s %s %s %q %q", r.Method, r.Host, r.RequestURI, r.Header["Accept-Encoding"], r.Header["User-Agent"])
	}))
	got := r.send("PUT " + target + " HTTP/1.1\r\nHost: shop.example\r\n\r\n").reply()
	r.want(got, http.StatusTeapot, "PUT shop.example "+target+" [] []")
	if guessed := got.Header["Content-Type"]; guessed != nil {
		t.Errorf("the answer gained the type %q", guessed)
	}
	r.wantCalls(oneSuccess)
}

func TestAStrayByteInAPathLeavesItsEscapesAlone(t *testing.T) {
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) }))
	for _, stray := range []byte("\"#<>\\^`{|}\x80\xff") {
		got := r.send("GET /a%2Fb%3b[@]" + string([]byte{stray}) + " HTTP/1.1\r\nHost: a\r\n\r\n").reply()
		r.want(got, http.StatusOK, fmt.Sprintf("/a%%2Fb%%3b[@]%%%02X", stray))
	}
}

func TestForwardedHeadersAreBelievedOnlyFromTrustedProxies(t *testing.T) {
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "Forwarded", "X-Real-Ip", "X_forwarded_for", "X-Priority"} {
			fmt.Fprint(w, r.Header[name])
		}
	}), withPolicy(adaptive.Policy{Identify: adaptive.Identify{PriorityHeader: "x-priority", TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}))
	for peer, want := range map[string]string{
		"192.0.2.1:9": "[192.0.2.1][example.com][http][][][][][]",
		"10.1.2.3:9":  "[said, 10.1.2.3][said][said][said][said][said][said][said]",
		"[::1]:9":     "[said, ::1][said][said][said][said][said][said][said]",
		"@":           "[said][said][said][said][said][said][said][said]",
	} {
		w, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		for _, name := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "Forwarded", "X-Real-IP", "X_Forwarded_For", "X-Priority"} {
			request.Header.Set(name, "said")
		}
		request.RemoteAddr = peer
		if r.receive(w, request); w.Body.String() != want {
			t.Errorf("from %s the upstream saw %s, want %s", peer, w.Body, want)
		}
	}
}

func TestBodiesOfEverySize(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol func(*rig)) {
		r := newRig(t, service(t, echoWhole), protocol)
		for _, size := range []int{1, smallBody, smallBody + 1, 8 << 20} {
			sent := make([]byte, size)
			must(rand.Read(sent))
			if got := must(io.ReadAll(r.do(r.request(http.MethodPost, "/", bytes.NewReader(sent))).Body)); !bytes.Equal(got, sent) {
				t.Errorf("%d bytes came back as %d others", size, len(got))
			}
		}
		eventually(t, "the buffers freed", func() bool { return r.buffered.Load() == 0 })
		r.buffered.Store(maxBuffered)
		r.want(r.do(r.request(http.MethodPost, "/", strings.NewReader("streamed"))), http.StatusOK, "streamed")
	})
}

func TestStreamsFlowBothWaysAndOutliveEveryTimeout(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, protocol func(*rig)) {
		synctest.Test(t, func(t *testing.T) {
			r := newPipedRig(t, echo, protocol, func(r *rig) { r.timeout = headerTimeout })
			body, feed := io.Pipe()
			go func() { _, _ = io.WriteString(feed, "first") }()
			got := r.do(r.request(http.MethodPost, "/", body))
			wantNext(t, got.Body, "first")
			time.Sleep(2 * headerTimeout)
			wantEcho(t, feed, got.Body, "second")
			feed.Close()
			r.want(got, http.StatusOK, "")
		})
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	for _, scheme := range []string{"http", "h2c"} {
		onBothProtocols(t, func(t *testing.T, protocol func(*rig)) {
			r := newRig(t, scheme+strings.TrimPrefix(service(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Trailer", "Sum")
				echoWhole(w, r)
				w.Header().Set("Sum", r.Trailer.Get("Sum")+r.Proto)
			}), "http"), protocol)
			request := r.request(http.MethodPost, "/", io.MultiReader(strings.NewReader("data")))
			request.Trailer = http.Header{"Sum": {"7,"}}
			got := r.do(request)
			r.want(got, http.StatusOK, "data")
			if sum, want := got.Trailer.Get("Sum"), map[string]string{"http": "7,HTTP/1.1", "h2c": "7,HTTP/2.0"}[scheme]; sum != want {
				t.Errorf("the trailer is %q, want %q", sum, want)
			}
		})
	}
}

func TestHTTPSUpstream(t *testing.T) {
	s := newService(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			echoUpgraded(w, r)
			return
		}
		fmt.Fprint(w, r.Proto)
	})
	s.EnableHTTP2, s.Config.Protocols = true, nil
	s.StartTLS()
	stranger := newRig(t, s.URL)
	stranger.want(stranger.get("/"), http.StatusBadGateway, "")

	r := newRig(t, s.URL, func(r *rig) {
		trust := s.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		trust.NextProtos = nil
		r.upstream.usual.TLSClientConfig, r.upstream.http1.TLSClientConfig = trust, trust.Clone()
	})
	r.want(r.get("/"), http.StatusOK, "HTTP/2.0")
	socket := r.send(upgrade)
	r.want(socket.reply(), http.StatusSwitchingProtocols, "")
}

func TestGRPC(t *testing.T) {
	listener, server, statuses := loopback(), grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, statuses)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	// Health checks are counted only if the policy names them.
	named := adaptive.Resource{Match: []string{healthpb.Health_Check_FullMethodName, healthpb.Health_Watch_FullMethodName}, Mode: new(adaptive.Adaptive)}
	r := newRig(t, "http://"+listener.Addr().String(), withPolicy(adaptive.Policy{Resources: []adaptive.Resource{named}}))
	conn := must(grpc.NewClient(r.listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer conn.Close()
	client := healthpb.NewHealthClient(conn)

	must(client.Check(t.Context(), &healthpb.HealthCheckRequest{}))
	if _, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "none"}); status.Code(err) != codes.NotFound {
		t.Errorf("an unknown service gave %v", err)
	}
	watch := must(client.Watch(t.Context(), &healthpb.HealthCheckRequest{}))
	must(watch.Recv())
	statuses.Shutdown()
	if got := must(watch.Recv()).GetStatus(); got != healthpb.HealthCheckResponse_NOT_SERVING {
		t.Errorf("the stream's second message is %v", got)
	}
	if calls := r.limiter.Status().Calls; calls.Admitted != 3 || calls.Failed != 0 {
		t.Errorf("the calls are %+v", calls)
	}
}

func TestWebSocketsHoldOnlyTheirSlotInARule(t *testing.T) {
	r := newRig(t, "h2c"+strings.TrimPrefix(service(t, echoUpgraded), "http"),
		withPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "sockets", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)}}}))
	socket := r.send(upgrade)
	r.want(socket.reply(), http.StatusSwitchingProtocols, "")
	wantEcho(t, socket, socket.reader, "ping")
	r.wantCalls(oneSuccess)
	r.want(r.send(upgrade).reply(), http.StatusTooManyRequests, "")
}

func TestNoUpgradeToHTTP2(t *testing.T) {
	r := newRig(t, service(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header["Upgrade"]) }))
	r.want(r.send("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: H2C\r\n\r\n").reply(), http.StatusOK, "[]")
}

func TestQuotaHeadersSurviveAnInterimAnswer(t *testing.T) {
	r := newRig(t, service(t, echoWhole), withPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "all", Limit: adaptive.Per(5, time.Hour)}}}))
	conn := r.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\nExpect: 100-continue\r\n\r\n")
	got := conn.reply()
	r.want(got, http.StatusContinue, "")
	must(io.WriteString(conn, "data"))
	for got.StatusCode == http.StatusContinue {
		got = conn.reply()
	}
	if r.want(got, http.StatusOK, "data"); len(got.Header["Ratelimit"]) != 1 {
		t.Errorf("the headers are %v", got.Header)
	}
}

func TestCredentialsGoOnlyToTheUpstream(t *testing.T) {
	address := strings.TrimPrefix(service(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			panic(http.ErrAbortHandler)
		}
		user, password, _ := r.BasicAuth()
		fmt.Fprint(w, user, " ", password)
	}), "http://")
	r := newRig(t, "http://ada:s3cret@"+address)
	r.want(r.get("/"), http.StatusOK, "ada s3cret")
	own := r.request(http.MethodGet, "/", nil)
	own.SetBasicAuth("bob", "his")
	r.want(r.do(own), http.StatusOK, "bob his")
	r.want(r.get("/crash"), http.StatusBadGateway, "")
	if shown := r.Upstream() + r.log.String(); strings.Contains(shown, "s3cret") || !strings.Contains(shown, "no answer") {
		t.Errorf("shown: %s", shown)
	}
}

func TestBadUpstreams(t *testing.T) {
	for _, text := range []string{
		"", "localhost:3000", "127.0.0.1:3000", "ftp://a", "http://", "http://:80", "http://a:0", "http://a:65536", "http://a/api", "http://a?key=s3cret",
		"ada:s3cret@a", "http://ada:s3cret/x@a", "http://ada:s3cret%@a", "http://ada:1/s3cret@a",
	} {
		if _, err := parseUpstream(text); err == nil || !strings.HasPrefix(err.Error(), "--upstream is") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
