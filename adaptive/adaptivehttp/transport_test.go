package adaptivehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/degrade"
)

// inProcess runs a handler with no socket, so that time can be fake.
type inProcess http.HandlerFunc

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), nil
}

// asAsked answers with the status and headers in the query.
func asAsked(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	w.Header()["Retry-After"], w.Header()["Date"] = query["after"], query["date"]
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, "real")
}

func clientOf(l *adaptive.Limiter, options ...adaptivehttp.Option) *http.Client {
	return &http.Client{Transport: adaptivehttp.Transport(l, inProcess(asAsked), options...)}
}

func fetch(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// wantSent wants a call to reach the server if cause is nil, and otherwise to be refused for it.
func wantSent(t *testing.T, client *http.Client, url string, cause error) (refusal adaptivehttp.RefusedError) {
	t.Helper()
	body, err := fetch(client, url)
	refused, _ := errors.AsType[*adaptivehttp.RefusedError](err)
	if !errors.Is(err, cause) || cause == nil && body != "real" || cause != nil && refused == nil {
		t.Fatalf("%s: got %q and error %v, want error %v", url, body, err, cause)
	}
	if refused != nil {
		refusal = *refused
	}
	return refusal
}

func realClient(t *testing.T, l *adaptive.Limiter, handler http.HandlerFunc) (*http.Client, string) {
	server := httptest.NewServer(handler)
	client := &http.Client{Transport: adaptivehttp.Transport(l, nil)}
	t.Cleanup(server.Close)
	return client, server.URL
}

func oneAtOnce(t *testing.T) *adaptive.Limiter {
	return limiterOf(t, adaptive.Policy{Rules: []adaptive.Rule{{Name: "one", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1)}}})
}

func TestTransportOutcomes(t *testing.T) {
	for path, want := range map[string]adaptive.Calls{
		"/": oneSuccess, "/?status=404": oneSuccess, "/?status=429": oneIgnored, "/?status=500": oneFailure,
		"/crash": oneFailure, "/cancel": oneIgnored,
	} {
		l := newLimiter(t)
		ctx, cancel := context.WithCancel(t.Context())
		client, base := realClient(t, l, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/crash":
				panic(http.ErrAbortHandler)
			case "/cancel":
				cancel()
				<-r.Context().Done()
			}
			asAsked(w, r)
		})
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
		if response, err := client.Do(request); err == nil {
			response.Body.Close()
		}
		cancel()
		if got := l.Status().Calls; got != want {
			t.Errorf("%s: the calls are %+v, want %+v", path, got, want)
		}
	}
}

func TestAClientsTimeoutIsAFailure(t *testing.T) {
	l := newLimiter(t)
	client, base := realClient(t, l, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	client.Timeout = 20 * time.Millisecond
	// A call may time out before it is admitted.
	for l.Status().Calls.Admitted == 0 {
		if _, err := fetch(client, base); err == nil {
			t.Fatal("the call was answered")
		}
	}
	wantCalls(t, l, oneFailure)
}

type closeSpy struct {
	io.Reader
	closed bool
}

func (s *closeSpy) Close() error { s.closed = true; return nil }

func TestTransportLimitsAndBreaksByHost(t *testing.T) {
	client := clientOf(limiterOf(t, adaptive.Policy{Rules: []adaptive.Rule{
		{Name: "partner", Match: adaptive.Match{Resource: []string{"a.example"}}, Limit: adaptive.Per(1, time.Hour)},
	}}))
	wantSent(t, client, "https://a.example/x", nil)
	if refused := wantSent(t, client, "https://A.example:443/y", adaptive.ErrLimited); refused.RetryAfter < time.Minute || refused.Rule != "partner" || refused.ServerAsked {
		t.Errorf("the refusal is %+v", refused)
	}
	wantSent(t, client, "https://b.example/x?status=500", nil)
	wantSent(t, client, "https://b.example/y", adaptive.ErrBreakerOpen)
	wantSent(t, client, "https://b.example:8443/y", nil)

	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	for ctx, want := range map[context.Context]error{t.Context(): adaptive.ErrLimited, canceled: context.Canceled} {
		body := &closeSpy{Reader: strings.NewReader("data")}
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, "https://a.example", body)
		if _, err := client.Transport.RoundTrip(request); !errors.Is(err, want) || !body.closed { //nolint:bodyclose // there is no response
			t.Errorf("the error is %v, want %v; body closed: %v", err, want, body.closed)
		}
	}
}

func TestTransportFallbacks(t *testing.T) {
	l := limiterOf(t, adaptive.Policy{Resources: []adaptive.Resource{
		{Match: []string{"a.example"}, Fallback: &degrade.Response{Status: http.StatusAccepted, Body: "the policy's"}},
		{Match: []string{"strict.example"}, Mode: new(adaptive.Strict)},
	}})
	client := clientOf(l, adaptivehttp.WithFallback(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Changed", "yes")
		_, _ = io.Copy(w, io.MultiReader(r.Body, strings.NewReader("the option's")))
	})))
	for host, want := range map[string]string{"a.example": "202 Accepted degrade the policy's", "b.example": "200 OK degrade the option's"} {
		wantSent(t, client, "http://"+host+"?status=500", nil)
		request, _ := http.NewRequest(http.MethodGet, "http://"+host, nil)
		response, err := client.Transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprint(response.Status, " ", response.Header.Get("Adaptived-Decision"), " ", string(body)); got != want || len(request.Header) > 0 || response.Request != request {
			t.Errorf("got %q, want %q; the request's header is %v", got, want, request.Header)
		}
	}
	wantSent(t, client, "http://strict.example?status=500", nil)
	wantSent(t, client, "http://strict.example", adaptive.ErrBreakerOpen)
}

func TestABodyHoldsOnlyItsSlotInARule(t *testing.T) {
	l := oneAtOnce(t)
	client, base := realClient(t, l, asAsked)
	for _, end := range []func(io.ReadCloser){
		func(body io.ReadCloser) { body.Close() },
		func(body io.ReadCloser) { _, _ = io.ReadAll(body) },
	} {
		response, err := client.Get(base) //nolint:bodyclose // end does
		if err != nil {
			t.Fatal(err)
		}
		if calls := l.Status().Calls; calls.Succeeded != calls.Admitted {
			t.Errorf("with the body unread, the calls are %+v", calls)
		}
		wantSent(t, client, base, adaptive.ErrLimited)
		end(response.Body)
		wantSent(t, client, base, nil)
	}
}

func TestAForgottenBodyFreesItsSlot(t *testing.T) {
	client := clientOf(oneAtOnce(t))
	if _, err := client.Get("http://a.example"); err != nil { //nolint:bodyclose // the mistake under test
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.GC() {
		if _, err := fetch(client, "http://a.example"); err == nil {
			return
		}
	}
	t.Error("the slot is still held")
}

func TestTransportPassesUpgrades(t *testing.T) {
	client, base := realClient(t, oneAtOnce(t), func(w http.ResponseWriter, r *http.Request) {
		if r.Header["Upgrade"] == nil {
			asAsked(w, r)
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, conn, 4)
	})
	request, _ := http.NewRequest(http.MethodGet, base, nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(response.Body.(io.Writer), "ping")
	if got, _ := io.ReadAll(response.Body); string(got) != "ping" {
		t.Errorf("the echo is %q", got)
	}
	wantSent(t, client, base, adaptive.ErrLimited)
	response.Body.Close()
	wantSent(t, client, base, nil)
}

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	client, base := realClient(t, newLimiter(t), func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	first, _ := fetch(client, base)
	client.CloseIdleConnections()
	if second, err := fetch(client, base); err != nil || second == first {
		t.Errorf("the calls came from %s and %s, with error %v", first, second, err)
	}
}

func withoutBreakers(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	return newLimiter(t, append(options, adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{"*"}, NoBreaker: true}}}))...)
}

func TestRetryAfter(t *testing.T) {
	// A bubble's clock starts at the first second of 2000.
	for query, want := range map[string]time.Duration{
		"status=429&after=7":                             7 * time.Second,
		"status=503&after=7":                             7 * time.Second,
		"status=429&after=99999999999999999999999":       5 * time.Minute,
		"status=429&after=Sat, 01 Jan 2000 00:00:09 GMT": 9 * time.Second,
		"status=429&after=Fri, 31 Dec 9999 00:00:00 GMT": 5 * time.Minute,
		"status=429&after=Mon, 01 Jan 1990 00:00:09 GMT&date=Mon, 01 Jan 1990 00:00:05 GMT": 4 * time.Second,
		"status=429&after=Mon, 01 Jan 1990 00:00:09 GMT":                                    0,
		"status=429&after=0": 0, "status=429&after=-1": 0, "status=429&after=soon": 0, "status=429": 0, "status=200&after=7": 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			client, cause := clientOf(withoutBreakers(t)), adaptive.ErrLimited
			if strings.Contains(query, "503") {
				cause = adaptive.ErrOverloaded
			}
			wantSent(t, client, "http://a.example/?"+url.PathEscape(query), nil)
			if want > 0 {
				if refused := wantSent(t, client, "http://a.example/", cause); refused.RetryAfter != want || !refused.ServerAsked {
					t.Errorf("%s: the refusal is %+v, want a wait of %v", query, refused, want)
				}
			}
			time.Sleep(want)
			wantSent(t, client, "http://a.example/", nil)
		})
	}
}

func TestACallThatTheServerShedHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, cause := newLimiter(t), adaptive.ErrOverloaded
		client := &http.Client{Transport: adaptivehttp.Transport(l, inProcess(func(w http.ResponseWriter, _ *http.Request) {
			refusal := adaptivehttp.RefusalOf(adaptive.Decision{}, cause)
			refusal.SetHeaders(w.Header().Set)
			w.WriteHeader(refusal.Status)
			_, _ = io.WriteString(w, "real")
		}))}
		const enoughToOpenABreaker = 50
		for range enoughToOpenABreaker {
			wantSent(t, client, "http://a.example", nil)
		}
		if got, want := l.Status().Calls, (adaptive.Calls{Admitted: enoughToOpenABreaker, Ignored: enoughToOpenABreaker}); got != want {
			t.Errorf("the calls are %+v, want %+v", got, want)
		}

		cause = adaptive.ErrBreakerOpen
		wantSent(t, client, "http://a.example", nil)
		wantSent(t, client, "http://a.example", adaptive.ErrOverloaded)
	})
}

func TestACallThatAGatewayShedHoldsBackNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := &http.Client{Transport: adaptivehttp.Transport(newLimiter(t), inProcess(func(w http.ResponseWriter, _ *http.Request) {
			adaptivehttp.RefusalOf(adaptive.Decision{}, adaptive.ErrOverloaded).SetHeaders(w.Header().Set)
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, "real")
		}))}
		wantSent(t, client, "http://a.example", nil)
		wantSent(t, client, "http://a.example", nil)
	})
}

func TestARulesWaitIsNotRoundedUpIntoAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := time.Millisecond
		client := &http.Client{Transport: adaptivehttp.Transport(newLimiter(t), inProcess(func(w http.ResponseWriter, _ *http.Request) {
			refusal := adaptivehttp.RefusalOf(adaptive.Decision{Rule: "r", RetryAfter: wait}, adaptive.ErrLimited)
			refusal.SetHeaders(w.Header().Set)
			w.WriteHeader(refusal.Status)
			_, _ = io.WriteString(w, "real")
		}))}
		wantSent(t, client, "http://a.example", nil)
		wantSent(t, client, "http://a.example", adaptive.ErrLimited)
		time.Sleep(2 * time.Millisecond)
		wait = 2100 * time.Millisecond
		wantSent(t, client, "http://a.example", nil)
		time.Sleep(2099 * time.Millisecond)
		wantSent(t, client, "http://a.example", adaptive.ErrLimited)
		time.Sleep(2 * time.Millisecond)
		wantSent(t, client, "http://a.example", nil)
	})
}

func TestOneAPIKeysPauseSparesAnother(t *testing.T) {
	transport := adaptivehttp.Transport(newLimiter(t), inProcess(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	for i, key := range []string{"ann", "bob", "ann"} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.example", nil)
		r.Header.Set("X-Api-Key", key)
		response, err := transport.RoundTrip(r)
		if err == nil {
			response.Body.Close()
		}
		if paused := errors.Is(err, adaptive.ErrLimited); paused != (i == 2) {
			t.Errorf("call %d, for %s, got %v", i, key, err)
		}
	}
}

func TestAHandlerThatFailsAsItsCallWasRefused(t *testing.T) {
	for name, c := range map[string]struct {
		server http.HandlerFunc
		want   adaptive.Calls
	}{
		"shed":     {refusing("overload", 503), adaptive.Calls{Admitted: 4, Ignored: 4}},
		"degraded": {refusing("overload", 200), adaptive.Calls{Admitted: 2, Ignored: 1, Failed: 1, CutOff: 1}},
		"broken":   {refusing("", 503), adaptive.Calls{Admitted: 2, Failed: 2, CutOff: 1}},
		"paused": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "300")
			w.WriteHeader(http.StatusTooManyRequests)
		}, adaptive.Calls{Admitted: 3, Limited: 1, Ignored: 3}},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t)
			transport := adaptivehttp.Transport(l, inProcess(c.server))
			handler := adaptivehttp.Handler(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if response, err := transport.RoundTrip(r); err == nil {
					response.Body.Close()
				}
				w.WriteHeader(http.StatusBadGateway)
			}))
			for range 2 {
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a.example/page", nil))
			}
			if got := l.Status().Calls; got != c.want {
				t.Errorf("%s: the calls are %+v, want %+v", name, got, c.want)
			}
		})
	}
}

func TestAPauseStartsNarrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ask = "?status=429&after=60"
		client := clientOf(newLimiter(t), adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request {
			request := adaptivehttp.DescribeOutgoing(r)
			request.Key = r.URL.Query().Get("key")
			return request
		}))
		wantSent(t, client, "http://a.example/1"+ask, nil)
		wantSent(t, client, "http://a.example/1", adaptive.ErrLimited)
		others := []string{"http://b.example/1", "http://a.example/1?key=bob", "http://bob:his@a.example/1"}
		for _, url := range append(others, "http://a.example/2"+ask, "http://a.example/fine", "http://a.example/3"+ask, "http://a.example/4"+ask, "http://a.example/5?status=429&after=10") {
			wantSent(t, client, url, nil)
		}
		wantSent(t, client, "http://a.example/fine", adaptive.ErrLimited)
		for _, url := range others {
			wantSent(t, client, url, nil)
		}
		time.Sleep(10 * time.Second)
		wantSent(t, client, "http://a.example/fine", nil)
		wantSent(t, client, "http://a.example/4", adaptive.ErrLimited)
	})
}

func TestAPauseDegradesAndIsOnlyObserved(t *testing.T) {
	for mode, want := range map[adaptive.Mode]string{adaptive.Adaptive: "cheap", adaptive.Observe: "real"} {
		client := clientOf(withoutBreakers(t, adaptive.WithMode(mode)), adaptivehttp.WithFallback(degrade.Response{Body: "cheap"}))
		wantSent(t, client, "http://a.example/?status=503&after=300", nil)
		if got, err := fetch(client, "http://a.example/"); got != want {
			t.Errorf("in %v mode got %q and error %v", mode, got, err)
		}
	}
}

func TestPausesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientOf(newLimiter(t))
		of := func(user int) string { return fmt.Sprintf("http://%d@a.example/?status=429&after=5", user) }
		for user := range 4097 {
			wantSent(t, client, of(user), nil)
		}
		wantSent(t, client, of(0), adaptive.ErrLimited)
		wantSent(t, client, of(4096), nil)
		time.Sleep(5 * time.Second)
		wantSent(t, client, of(4096), nil)
		wantSent(t, client, of(4096), adaptive.ErrLimited)
	})
}

func TestAHandlerCanGiveItsOwnOutcome(t *testing.T) {
	l := newLimiter(t)
	h := adaptivehttp.Handler(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		adaptivehttp.DecisionOf(w).Answered(adaptive.Ignored)
		w.WriteHeader(http.StatusInternalServerError)
	}))
	record(h, http.MethodGet, "/")
	record(h, http.MethodGet, "/healthz")
	wantCalls(t, l, oneIgnored)
}
