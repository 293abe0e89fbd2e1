package degrade_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/degrade"
)

var errCause, errCache = errors.New("overloaded"), errors.New("cache miss")

func newBound(t *testing.T, limit int) *degrade.Bound {
	t.Helper()
	b, err := degrade.NewBound(limit)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestRun(t *testing.T) {
	fails := func(context.Context, error) (int, error) { return 1, errCache }
	declines := func(_ context.Context, cause error) (int, error) { return 1, cause }
	for name, tc := range map[string]struct {
		f     degrade.Func[int]
		cause error
		value int
		errs  []error
	}{
		"answers":          {degrade.Value(7), errCause, 7, []error{nil}},
		"absent":           {nil, errCause, 0, []error{errCause}},
		"absent, no cause": {nil, nil, 0, []error{degrade.ErrNoFallback}},
		"fails":            {fails, errCause, 0, []error{errCause, errCache}},
		"fails, no cause":  {fails, nil, 0, []error{errCache}},
		"declines":         {declines, errCause, 0, []error{errCause}},
	} {
		for _, b := range []*degrade.Bound{nil, newBound(t, 1)} {
			value, err := degrade.Run(t.Context(), b, tc.f, tc.cause)
			for _, want := range tc.errs {
				if value != tc.value || !errors.Is(err, want) || b.Stats().InFlight != 0 {
					t.Errorf("%s: got %v, %v, %+v; want %v, %v", name, value, err, b.Stats(), tc.value, want)
				}
			}
		}
	}
}

func TestFullBoundReturnsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBound(t, 3)
		slow := func(context.Context, error) (int, error) {
			time.Sleep(time.Second)
			return 1, nil
		}
		results := make(chan error)
		for range 10 {
			go func() {
				_, err := degrade.Run(t.Context(), b, slow, errCause)
				results <- err
			}()
		}
		for i := range 10 {
			if err := <-results; errors.Is(err, errCause) != (i < 7) {
				t.Errorf("result %d is %v", i, err)
			}
		}
		if got := b.Stats(); got != (degrade.Stats{Limit: 3, Served: 3, TurnedAway: 7}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestPanicFreesTheSlot(t *testing.T) {
	b := newBound(t, 1)
	defer func() {
		got := recover()
		if _, err := degrade.Run(t.Context(), b, degrade.Value(7), errCause); got != "broken" || err != nil {
			t.Errorf("recovered %v with %+v", got, b.Stats())
		}
	}()
	_, _ = degrade.Run(t.Context(), b, func(context.Context, error) (int, error) { panic("broken") }, errCause)
}

func TestRunDoesNotAllocate(t *testing.T) {
	b, f := newBound(t, 1), degrade.Value(7)
	measure := func(ctx context.Context, _ error) (int, error) {
		if n := testing.AllocsPerRun(100, func() { _, _ = degrade.Run(ctx, b, f, errCause) }); n != 0 {
			t.Errorf("%v allocations with %+v", n, b.Stats())
		}
		return 0, nil
	}
	_, _ = measure(t.Context(), nil)
	_, _ = degrade.Run(t.Context(), b, measure, errCause) // while b is full
}

func TestBoundNeedsASlot(t *testing.T) {
	for _, limit := range []int{0, -1} {
		if _, err := degrade.NewBound(limit); err == nil {
			t.Errorf("%d was accepted", limit)
		}
	}
}

func serve(r degrade.Response) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w
}

func TestResponse(t *testing.T) {
	for r, want := range map[degrade.Response]degrade.Response{
		{Body: "<p>"}: {Status: 200, ContentType: "text/plain; charset=utf-8", Body: "<p>"},
		{Status: 503, ContentType: "application/json", Body: "[]"}: {Status: 503, ContentType: "application/json", Body: "[]"},
	} {
		w := serve(r)
		got := degrade.Response{Status: w.Code, ContentType: w.Header().Get("Content-Type"), Body: w.Body.String()}
		if got != want || w.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("got %+v with %v, want %+v", got, w.Header(), want)
		}
	}
}

func TestInvalidResponse(t *testing.T) {
	for r, want := range map[degrade.Response]string{
		{Status: 42}:                        "status is 42",
		{Status: 101}:                       "status is 101",
		{Status: 600}:                       "status is 600",
		{Status: 204, Body: "x"}:            "no body",
		{ContentType: "json"}:               "content type",
		{ContentType: "text/html;\r\n a=b"}: "content type",
	} {
		if err := r.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", r, err, want)
		}
		if w := serve(r); w.Code != http.StatusInternalServerError {
			t.Errorf("%+v was served with %d", r, w.Code)
		}
	}
}
