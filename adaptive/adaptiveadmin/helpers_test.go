package adaptiveadmin

import (
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "correct-horse"

// steadyMemory keeps the test machine's load out of the results.
type steadyMemory struct{}

func (steadyMemory) Read() signals.Reading {
	return signals.Reading{Memory: signals.Value{Value: 0.25, Known: true}}
}

func newHandler(t testing.TB, token string, options ...adaptive.Option) *Handler {
	t.Helper()
	quiet := []adaptive.Option{adaptive.WithSignals(steadyMemory{}), adaptive.WithLogger(slog.New(slog.DiscardHandler))}
	l, err := adaptive.New(append(quiet, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	h, err := New(l, WithToken(token))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

// localRequest is one that curl on this machine would make. No socket is opened.
func localRequest(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, "http://127.0.0.1:7071"+path, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:50000"
	return r
}

func answer(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// call admits a call if it can, and ends it at once.
func (h *Handler) call(t testing.TB, r adaptive.Request, outcome adaptive.Outcome) {
	d, _ := h.limiter.Admit(t.Context(), r)
	d.Done(outcome)
}

// service returns a call to a service that can do 200 a second.
func (h *Handler) service(t *testing.T, r adaptive.Request) func(int) {
	workers := make(chan struct{}, 4)
	return func(int) {
		if d, err := h.limiter.Admit(t.Context(), r); err == nil {
			workers <- struct{}{}
			time.Sleep(20 * time.Millisecond)
			<-workers
			d.Done(adaptive.Success)
		}
	}
}

// shown is the dashboard's text.
func (h *Handler) shown() string {
	return textOf(answer(h, localRequest(http.MethodGet, "/live", "")).Body.String())
}

func textOf(body string) string {
	return html.UnescapeString(strings.Join(strings.Fields(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, " ")), " "))
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.3000s", part, text)
		}
	}
}
