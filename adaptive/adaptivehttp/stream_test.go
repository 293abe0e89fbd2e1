package adaptivehttp_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/signals"
)

// ownGoroutines is a source that reads only the number of goroutines.
type ownGoroutines struct{}

func (ownGoroutines) Read() signals.Reading {
	return signals.Reading{Goroutines: signals.Value{Value: float64(runtime.NumGoroutine()), Known: true}}
}

// streamSite is a service on fake time, behind the middleware with no option.
type streamSite struct {
	*http.ServeMux
	limiter *adaptive.Limiter
	guarded http.Handler
	calls   sync.WaitGroup
	random  *rand.Rand
}

func newStreamSite(t *testing.T) *streamSite {
	s := &streamSite{ServeMux: http.NewServeMux(), random: rand.New(rand.NewPCG(1, 2))}
	s.limiter = newLimiter(t, adaptive.WithSignals(ownGoroutines{}), adaptive.WithBreaker(breaker.Settings{}))
	s.guarded = adaptivehttp.Handler(s.limiter, s.ServeMux)
	return s
}

type workKey struct{}

// send makes calls at random for a time, each with work around a mean, and does not wait for them.
func (s *streamSite) send(ctx context.Context, path, client string, perSecond float64, lasting, mean time.Duration, random *rand.Rand) {
	for start := time.Now(); time.Since(start) < lasting; time.Sleep(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))) {
		work := time.Duration(float64(mean) * math.Exp(random.NormFloat64()/2-0.125))
		r := httptest.NewRequestWithContext(context.WithValue(ctx, workKey{}, job{time.Now(), work}), http.MethodGet, path, nil)
		r.RemoteAddr = client + ":1"
		s.calls.Go(func() { s.guarded.ServeHTTP(httptest.NewRecorder(), r) })
	}
}

type job struct {
	sent time.Time
	work time.Duration
}

// workers serves calls from a pool, and adds up the work of those that began within allowance.
type workers struct {
	slots     chan struct{}
	allowance time.Duration
	good      sync.Map
}

func (p *workers) serve(r *http.Request, work func(time.Duration)) {
	j := r.Context().Value(workKey{}).(job)
	select {
	case p.slots <- struct{}{}:
	case <-time.After(10 * p.allowance):
		return
	}
	if time.Since(j.sent) <= p.allowance {
		sum, _ := p.good.LoadOrStore(r.RemoteAddr, new(atomic.Int64))
		sum.(*atomic.Int64).Add(int64(j.work))
	}
	work(j.work)
	<-p.slots
}

func (p *workers) goodput(client string, over time.Duration) float64 {
	sum, _ := p.good.LoadOrStore(client+":1", new(atomic.Int64))
	return float64(sum.(*atomic.Int64).Load()) / float64(over) / float64(cap(p.slots))
}

func sendEvent(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

// model streams an event every 50 ms once it has a slot. It sends opening before that, unless it is "late".
func (p *workers) model(opening string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if opening != "late" {
			sendEvent(w, opening)
		}
		p.serve(r, func(work time.Duration) {
			for ; work > 0; work -= 50 * time.Millisecond {
				time.Sleep(min(work, 50*time.Millisecond))
				sendEvent(w, "data: token\n\n")
			}
		})
	}
}

const calmClient, surgeClient, otherClient = "192.0.2.1", "192.0.2.2", "192.0.2.3"

func TestStreamsThatWorkAreHeldToWhatTheServiceServes(t *testing.T) {
	for name, opening := range map[string]string{"early headers": "", "a comment": ": queued\n\n", "late headers": "late"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, pool := newStreamSite(t), &workers{slots: make(chan struct{}, 32), allowance: 500 * time.Millisecond}
				s.Handle("/chat", pool.model(opening))
				s.send(t.Context(), "/chat", calmClient, 12, 5*time.Second, time.Second, s.random)
				s.send(t.Context(), "/chat", surgeClient, 100, 20*time.Second, time.Second, s.random)
				status := s.limiter.Status()
				s.calls.Wait()
				if got := pool.goodput(surgeClient, 20*time.Second); got < 0.88 || status.InFlight < 24 {
					t.Errorf("goodput is %.2f, with %d calls in flight", got, status.InFlight)
				}
			})
		})
	}
}

func TestLongAnswersDoNotCrowdOutShortOnes(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	synctest.Test(t, func(t *testing.T) {
		const length = 60 * time.Second
		s, pool := newStreamSite(t), &workers{slots: make(chan struct{}, 32), allowance: 500 * time.Millisecond}
		s.Handle("/chat", pool.model(""))
		s.send(t.Context(), "/chat", calmClient, 12, 5*time.Second, time.Second, s.random)
		s.calls.Go(func() {
			s.send(t.Context(), "/chat", otherClient, 60, length, 4*time.Second, rand.New(rand.NewPCG(3, 4)))
		})
		s.send(t.Context(), "/chat", surgeClient, 60, length, time.Second/2, s.random)
		s.calls.Wait()
		// Turn by turn, the short answers would get a ninth.
		short, long := pool.goodput(surgeClient, length), pool.goodput(otherClient, length)
		if short < 0.24 || long < 0.3 {
			t.Errorf("short answers get %.2f of the capacity, and long ones %.2f", short, long)
		}
	})
}

func TestIdleStreamsCostNothingBesideAnOverload(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	await := func(r *http.Request, longest time.Duration) (left bool) {
		select {
		case <-r.Context().Done():
			return true
		case <-time.After(longest):
			return false
		}
	}
	notify := func(every time.Duration, events int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			for i, left := 0, false; i < events && !left; i, left = i+1, await(r, every) {
				sendEvent(w, "data: news\n\n")
			}
		}
	}
	poll := func(timeout time.Duration) http.HandlerFunc {
		return func(_ http.ResponseWriter, r *http.Request) { await(r, timeout) }
	}
	for name, c := range map[string]struct {
		idle http.HandlerFunc
		path string
		// late connects them during the overload. Long polls then fill its limit for a second.
		late        bool
		mostRefused int64
		// mayLose is the share of goodput. Where streams connect late, the order in which goroutines wake moves it by 0.1.
		mayLose float64
	}{
		"notifications":              {idle: notify(5*time.Second, math.MaxInt), path: "/chat", mayLose: 0.15},
		"notifications that end":     {idle: notify(4*time.Second, 4), path: "/work", late: true, mostRefused: 1000, mayLose: 0.4},
		"long polls":                 {idle: poll(time.Hour), path: "/work", mayLose: 0.15},
		"long polls that time out":   {idle: poll(10 * time.Second), path: "/chat", mayLose: 0.15},
		"long polls in the overload": {idle: poll(time.Hour), path: "/chat", late: true, mostRefused: 4000, mayLose: 0.15},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const length, slots = 15 * time.Second, 16
				s, work := newStreamSite(t), 40*time.Millisecond
				pool := &workers{slots: make(chan struct{}, slots), allowance: 100 * time.Millisecond}
				if c.path == "/chat" {
					work, pool.allowance = 500*time.Millisecond, 500*time.Millisecond
				}
				s.Handle("/chat", pool.model(""))
				s.HandleFunc("/work", func(_ http.ResponseWriter, r *http.Request) { pool.serve(r, time.Sleep) })
				s.Handle("/idle", c.idle)
				var refused atomic.Int64
				ctx, leave := context.WithCancel(t.Context())
				if !c.late {
					s.stayConnected(ctx, "/idle", 10_000, &refused)
				}
				s.send(ctx, c.path, calmClient, slots/work.Seconds()/2, 5*time.Second, work, s.random)
				if c.late {
					s.calls.Go(func() { time.Sleep(3 * time.Second); s.stayConnected(ctx, "/idle", 10_000, &refused) })
				}
				s.send(ctx, c.path, surgeClient, 3*slots/work.Seconds(), length, work, s.random)
				leave()
				s.calls.Wait()
				if got := pool.goodput(surgeClient, length); got < 1-c.mayLose || refused.Load() > c.mostRefused {
					t.Errorf("goodput is %.2f, and %d idle calls were refused", got, refused.Load())
				}
			})
		})
	}
}

// stayConnected starts clients over a few seconds, each of which calls again when its call ends.
func (s *streamSite) stayConnected(ctx context.Context, path string, clients int, refused *atomic.Int64) {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	for range clients {
		s.calls.Go(func() {
			for ctx.Err() == nil {
				w, own := httptest.NewRecorder(), *r
				if s.guarded.ServeHTTP(w, &own); w.Code != http.StatusOK && ctx.Err() == nil {
					refused.Add(1)
					time.Sleep(time.Second)
				}
			}
		})
		time.Sleep(400 * time.Microsecond)
	}
}

func TestAStreamThatFallsSilentGivesItsSlotBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, pool := newStreamSite(t), &workers{slots: make(chan struct{}, 32), allowance: time.Second}
		s.HandleFunc("/chat", func(w http.ResponseWriter, r *http.Request) {
			if r.Context().Value(workKey{}) != nil {
				pool.model("")(w, r)
				return
			}
			sendEvent(w, "data: hello\n\n")
			time.Sleep(time.Minute)
		})
		s.send(t.Context(), "/chat", calmClient, 5, 2*time.Second, time.Second, s.random)
		s.calls.Wait()
		s.calls.Go(func() { record(s.guarded, http.MethodGet, "/chat") })
		time.Sleep(4 * time.Second)
		before := s.limiter.Status().InFlight
		time.Sleep(2 * time.Second)
		if after := s.limiter.Status().InFlight; before != 1 || after != 0 {
			t.Errorf("%d calls are in flight after 4 s and %d after 6 s, want 1 and 0", before, after)
		}
		s.calls.Wait()
	})
}
