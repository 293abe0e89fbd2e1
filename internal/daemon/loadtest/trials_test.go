package loadtest

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
	"github.com/adaptived/adaptived/signals"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// inMemory reaches h without a socket, so that it runs on fake time.
func inMemory(h http.Handler) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		if r.Context().Err() == nil {
			h.ServeHTTP(w, r)
		}
		if err := r.Context().Err(); err != nil {
			return nil, err
		}
		return w.Result(), nil
	}
}

type idleProcess struct{}

func (idleProcess) Read() signals.Reading { return signals.Reading{} }

// stack is the real generator, limiter, admin handler and model service, which has a capacity of 50.
type stack struct {
	*test
	limiter *adaptive.Limiter
	service http.Handler
	// tuned is called after each PUT /tuning.
	tuned func()
}

func onStack(t *testing.T, name string, options []adaptive.Option, run func(*testing.T, *stack)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			limiter, err := adaptive.New(append(options, adaptive.WithSignals(idleProcess{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))...)
			if err != nil {
				t.Fatal(err)
			}
			defer limiter.Close()
			handler, err := adaptiveadmin.New(limiter, adaptiveadmin.WithToken("key"))
			if err != nil {
				t.Fatal(err)
			}
			defer handler.Close()
			c, progress := testConfig(), NewProgress(io.Discard, false)
			c.Target, c.Ratios = c.Target+"?work=80ms&phase=0", []float64{3}
			s := &stack{limiter: limiter, service: model.New(scenario.Scenario{Phases: []scenario.Phase{{Slots: 4}}}), tuned: func() {}}
			s.test = &test{
				config: c, progress: progress, target: httpTarget{c, inMemory(adaptivehttp.Handler(limiter, s.service)), progress},
				admin: &admin{url: "http://admin.test", token: "key", transport: inMemory(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if handler.ServeHTTP(w, r); r.Method == http.MethodPut {
						s.tuned()
					}
				}))},
			}
			run(t, s)
		})
	})
}

func (s *stack) tune(t *testing.T, tuning adaptive.Tuning, ttl time.Duration) *adaptive.LiveTuning {
	if err := s.limiter.Tune(tuning, ttl); err != nil {
		t.Error(err)
	}
	return s.limiter.Status().Tuning
}

func TestComparesRatiosThroughARealLimiter(t *testing.T) {
	for _, mode := range []adaptive.Mode{adaptive.Adaptive, adaptive.Strict} {
		onStack(t, mode.String(), []adaptive.Option{adaptive.WithMode(mode)}, func(t *testing.T, s *stack) {
			ratios := map[float64]int{}
			s.tuned = func() {
				status := s.limiter.Status()
				if ratios[Setting{status.Alpha, status.Beta}.Ratio()]++; time.Until(status.Tuning.Until) > time.Minute || status.Tuning.Until.IsZero() {
					t.Errorf("a killed test would leave %+v", status.Tuning)
				}
			}
			r, err := s.run(t.Context())
			if err != nil || r.Capacity < 45 || r.Capacity > 55 || r.Comparison == nil || r.Advice.Setting == nil {
				t.Fatalf("got %v and %s %q", err, r.Summary, r.Notes)
			}
			if ratios[1.5] != mostRounds || ratios[3] != mostRounds || s.limiter.Status().Tuning != nil {
				t.Errorf("it tried %v and left %+v", ratios, s.limiter.Status().Tuning)
			}
			if goodput := r.Comparison.Results[0].Goodput; goodput < 40 || goodput > 55 {
				t.Errorf("the goodput is %v", goodput)
			}
			checkWritable(t, r)
		})
	}
}

func TestInterruptRestoresTheTuningAndReports(t *testing.T) {
	for name, was := range map[string]struct {
		adaptive.Tuning
		ttl time.Duration
	}{
		"a mode for good":    {adaptive.Tuning{Mode: new(adaptive.Lenient)}, 0},
		"α and β for a time": {adaptive.Tuning{Alpha: new(0.9), Beta: new(1.8)}, time.Hour},
	} {
		onStack(t, name, nil, func(t *testing.T, s *stack) {
			want := s.tune(t, was.Tuning, was.ttl)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			s.tuned = interrupt
			r, err := s.run(ctx)
			if err == nil || r.Capacity < 45 || !strings.Contains(strings.Join(r.Notes, ""), "interrupted") {
				t.Errorf("got %v and %s %q", err, r.Summary, r.Notes)
			}
			if got := s.limiter.Status().Tuning; got == nil || !reflect.DeepEqual(got.Tuning, want.Tuning) || !got.Until.Equal(want.Until) {
				t.Errorf("the tuning is %+v, and was %+v", got, want)
			}
		})
	}
}

func TestTuningThatIsNotTheTests(t *testing.T) {
	onStack(t, "an operator's change stands", nil, func(t *testing.T, s *stack) {
		s.tuned = func() { s.tune(t, adaptive.Tuning{Beta: new(7.0)}, 0) }
		if _, err := s.run(t.Context()); !errors.Is(err, errRetuned) || s.limiter.Status().Beta != 7 {
			t.Errorf("got %v, and β is %v", err, s.limiter.Status().Beta)
		}
	})
	onStack(t, "a lost listener is reported", nil, func(t *testing.T, s *stack) {
		s.tuned = func() {
			s.admin.transport = roundTripper(func(*http.Request) (*http.Response, error) { return nil, io.EOF })
		}
		if _, err := s.run(t.Context()); !errors.Is(err, errNotRestored) {
			t.Errorf("got %v", err)
		}
		if time.Sleep(time.Minute); s.limiter.Status().Tuning != nil {
			t.Error("the tuning outlived the test")
		}
	})
	onStack(t, "a wrong token stops it before any load", nil, func(t *testing.T, s *stack) {
		s.admin.token = "other"
		if _, err := s.run(t.Context()); err == nil || !strings.Contains(err.Error(), "--admin-token") || s.limiter.Status().Calls.Admitted > 0 {
			t.Errorf("got %v", err)
		}
	})
}

func TestSaysWhyNoRatioWasTried(t *testing.T) {
	quota := adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Limit: adaptive.Per(15, time.Second)}}})
	for says, test := range map[string]struct {
		option adaptive.Option
		change func(*stack)
	}{
		`the rule "per-user"`: {option: quota},
		"observe mode":        {option: adaptive.WithMode(adaptive.Observe)},
		"--max-qps 40":        {option: adaptive.WithMaxQPS(40)},
		"more of --max-time":  {change: func(s *stack) { s.config.MaxTime = 45 * time.Second }},
		"a --max-rate of":     {change: func(s *stack) { s.config.MaxRate = 57 }},
		"does not guard":      {change: func(s *stack) { s.target = httpTarget{s.config, inMemory(s.service), s.progress} }},
	} {
		onStack(t, says, []adaptive.Option{test.option}, func(t *testing.T, s *stack) {
			s.tuned = func() { t.Error("it was tuned") }
			if test.change != nil {
				test.change(s)
			}
			if r, err := s.run(t.Context()); err != nil || !strings.Contains(r.Summary+strings.Join(r.Notes, ""), says) {
				t.Errorf("got %v and %s %q", err, r.Summary, r.Notes)
			}
		})
	}
}

func TestSilentTargetIsAnErrorInSeconds(t *testing.T) {
	onStack(t, "silent", nil, func(t *testing.T, s *stack) {
		s.target = httpTarget{s.config, inMemory(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })), s.progress}
		start := time.Now()
		if r, err := s.run(t.Context()); r != nil || !strings.Contains(err.Error(), "no answer in 5s") || time.Since(start) > 6*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestAQuotaIsReportedAtItsOwnRate(t *testing.T) {
	for says, limit := range map[string]adaptive.Limit{
		"about 1.67 requests": adaptive.Per(100, time.Minute), "about 0.0833 requests": adaptive.Per(5, time.Minute), "about 15 requests": adaptive.Per(15, time.Second),
	} {
		rule := adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Limit: limit}}})
		onStack(t, says, []adaptive.Option{rule}, func(t *testing.T, s *stack) {
			if r, err := s.run(t.Context()); err != nil || r.Limit != LimitQuota || !strings.Contains(r.Summary, says) {
				t.Errorf("got %v and %s", err, r.Summary)
			}
		})
	}
}
