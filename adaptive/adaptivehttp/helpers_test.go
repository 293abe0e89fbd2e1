package adaptivehttp_test

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// noSignals keeps the test machine's load out of the results.
type noSignals struct{}

func (noSignals) Read() signals.Reading { return signals.Reading{} }

const openFor = time.Hour

// newLimiter's breakers open at the first failure, and stay open.
func newLimiter(t testing.TB, options ...adaptive.Option) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(append([]adaptive.Option{
		adaptive.WithSignals(noSignals{}),
		adaptive.WithLogger(slog.New(slog.DiscardHandler)),
		adaptive.WithBreaker(breaker.Settings{MinRequests: 1, OpenFor: openFor}),
	}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func limiterOf(t testing.TB, p adaptive.Policy) *adaptive.Limiter {
	t.Helper()
	return newLimiter(t, adaptive.WithPolicy(p))
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func record(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func wantCalls(t *testing.T, l *adaptive.Limiter, want adaptive.Calls) {
	t.Helper()
	if s := l.Status(); s.Calls != want || s.InFlight != 0 {
		t.Errorf("calls are %+v with %d in flight, want %+v with none", s.Calls, s.InFlight, want)
	}
}

var (
	oneSuccess = adaptive.Calls{Admitted: 1, Succeeded: 1}
	oneFailure = adaptive.Calls{Admitted: 1, Failed: 1}
	oneIgnored = adaptive.Calls{Admitted: 1, Ignored: 1}
)

// site is a real server with the middleware in it.
type site struct {
	*httptest.Server
	limiter *adaptive.Limiter
	// served receives the outer request each time the middleware has returned.
	served chan *http.Request
}

func newSite(t *testing.T, major int, next http.HandlerFunc) *site {
	s := &site{limiter: newLimiter(t), served: make(chan *http.Request, 8)}
	h := adaptivehttp.Handler(s.limiter, next)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor != major {
			t.Errorf("the protocol is %s, want HTTP/%d", r.Proto, major)
		}
		defer func() { s.served <- r }()
		h.ServeHTTP(w, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.EnableHTTP2 = major == 2; s.EnableHTTP2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *site) get(path string) (status int, body string, err error) {
	response, err := s.Client().Get(s.URL + path)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func onBothProtocols(t *testing.T, test func(t *testing.T, major int)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, 1) })
	t.Run("HTTP2", func(t *testing.T) { test(t, 2) })
}
