package adaptive_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBroken = errors.New("broken")

func search() adaptive.Request { return adaptive.Request{Resource: "/search", Key: "user-42"} }

// script is a source whose reading the test sets. At first it reads an idle process.
type script struct {
	reading atomic.Pointer[signals.Reading]
}

func (s *script) set(r signals.Reading) { s.reading.Store(&r) }

func (s *script) Read() signals.Reading {
	if r := s.reading.Load(); r != nil {
		return *r
	}
	return signals.Reading{CPU: known(0.1), Memory: known(0.2), Goroutines: known(30), Scope: "a script"}
}

func known(v float64) signals.Value { return signals.Value{Value: v, Known: true} }

// newLimiter returns a silent Limiter on an idle script, closed when the test ends.
func newLimiter(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	t.Helper()
	quiet := []adaptive.Option{adaptive.WithSignals(&script{}), adaptive.WithLogger(slog.New(slog.DiscardHandler))}
	l, err := adaptive.New(append(quiet, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

// bubble runs a subtest on fake time.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// logbook collects a log.
type logbook struct {
	mu    sync.Mutex
	lines []string
	// states has the changes in the state of a limit, whose number depends on timing.
	states []string
}

func (b *logbook) option() adaptive.Option {
	return adaptive.WithLogger(slog.New(slog.NewTextHandler(b, nil)))
}

func (b *logbook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes.Contains(line, []byte("changed state")) {
		b.states = append(b.states, string(line))
	} else {
		b.lines = append(b.lines, string(line))
	}
	return len(line), nil
}

// saysFirstState checks a part of the first change of state.
func (b *logbook) saysFirstState(t *testing.T, part string) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.states) == 0 || !strings.Contains(b.states[0], part) {
		t.Errorf("the changes of state are %q, want a first with %q", b.states, part)
	}
}

// says checks that the log has these lines and no others, each known by a part of it.
func (b *logbook) says(t *testing.T, parts ...string) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	same := len(b.lines) == len(parts)
	for i := 0; same && i < len(parts); i++ {
		same = strings.Contains(b.lines[i], parts[i])
	}
	if !same {
		t.Errorf("the log is:\n%swant lines with %q", strings.Join(b.lines, ""), parts)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func between[T int | uint64 | float64 | time.Duration](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if within := got >= least && got <= most; !within {
		t.Errorf("%s = %v, want %v to %v", what, got, least, most)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
}

func admit(ctx context.Context, t *testing.T, l *adaptive.Limiter, r adaptive.Request) adaptive.Decision {
	t.Helper()
	d, err := l.Admit(ctx, r)
	is(t, err, nil)
	return d
}

// call makes one call that ends at once, and returns its refusal if there is one.
func call(l *adaptive.Limiter, r adaptive.Request, outcome adaptive.Outcome) (adaptive.Decision, error) {
	d, err := l.Admit(context.Background(), r)
	d.Done(outcome)
	return d, err
}

// fragile opens a breaker at the fourth call if half have failed.
func fragile() adaptive.Option {
	return adaptive.WithBreaker(breaker.Settings{MinRequests: 4, OpenFor: openFor, ProbeTimeout: time.Hour})
}

const openFor = 5 * time.Second

// trip opens a fragile breaker for every key.
func trip(t *testing.T, l *adaptive.Limiter, resource string) {
	t.Helper()
	for key := range 4 {
		_, err := call(l, adaptive.Request{Resource: resource, Key: strconv.Itoa(key)}, adaptive.Failure)
		is(t, err, nil)
	}
	equal(t, "the breaker", stateOf(l, resource), breaker.Open)
}

func stateOf(l *adaptive.Limiter, resource string) breaker.State {
	for _, b := range l.Status().Breakers {
		if b.Resource == resource {
			return b.State
		}
	}
	return breaker.Closed
}

// spendRate makes successful calls to another resource until one is shed.
func spendRate(t *testing.T, l *adaptive.Limiter) (refusal adaptive.Decision) {
	t.Helper()
	for range 1000 {
		if d, err := call(l, adaptive.Request{Resource: "/other"}, adaptive.Success); err != nil {
			is(t, err, adaptive.ErrOverloaded)
			return d
		}
	}
	t.Fatal("no call was shed")
	return refusal
}

// newNarrowLimiter returns a Limiter with two slots, the fewest there can be,
// and the rate for ten calls at once.
func newNarrowLimiter(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	t.Helper()
	l := newLimiter(t, append(options, adaptive.WithMode(adaptive.Strict), adaptive.WithMaxQPS(10))...)
	// The concurrency limit binds once a latency is known.
	offer(l, 5, 10*time.Second, func() { time.Sleep(time.Millisecond) })
	time.Sleep(2 * time.Second)
	if s := l.Status(); s.ConcurrencyLimit != 2 || s.NoLoadLatency == 0 {
		t.Fatalf("the concurrency limit has not come down to 2: %+v", s)
	}
	return l
}

// fill takes both slots of a narrow Limiter.
func fill(t *testing.T, l *adaptive.Limiter) [2]adaptive.Decision {
	t.Helper()
	r := adaptive.Request{Resource: "/other"}
	return [...]adaptive.Decision{admit(t.Context(), t, l, r), admit(t.Context(), t, l, r)}
}

type answer struct {
	adaptive.Decision
	err error
}

// wait starts a call, and checks that it has to wait.
func wait(ctx context.Context, t *testing.T, l *adaptive.Limiter) <-chan answer {
	t.Helper()
	answered := make(chan answer, 1)
	go func() {
		d, err := l.Admit(ctx, search())
		answered <- answer{d, err}
	}()
	synctest.Wait()
	if len(answered) > 0 {
		t.Fatalf("the call did not wait: %+v", <-answered)
	}
	return answered
}

// tally is what became of the calls that were offered.
type tally struct {
	offered, served, refused, degraded int
	// timely counts the calls served within timelyAfter.
	timely      int
	longestWait time.Duration
}

// timelyAfter is a pool's work and the default maximum delay.
const timelyAfter = meanWork + adaptive.DefaultMaxDelay

// offer sends evenly spaced calls, whatever becomes of them, and waits for the last.
// A few odd nanoseconds keep any two events from sharing an instant, so that
// every run takes the same course.
func offer(l *adaptive.Limiter, perSecond int, length time.Duration, work func()) tally {
	var (
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	sum := tally{offered: int(length.Seconds() * float64(perSecond))}
	for i := range sum.offered {
		calls.Go(func() {
			start := time.Now()
			d, err := l.Admit(context.Background(), search())
			waited := time.Since(start)
			if err == nil {
				time.Sleep(time.Duration(1 + i%997))
				work()
				d.Done(adaptive.Success)
			}
			mu.Lock()
			defer mu.Unlock()
			sum.longestWait = max(sum.longestWait, waited)
			switch {
			case d.Degrade:
				sum.degraded++
			case err != nil:
				sum.refused++
			default:
				sum.served++
				if time.Since(start) <= timelyAfter {
					sum.timely++
				}
			}
		})
		time.Sleep(time.Second/time.Duration(perSecond) + 1009)
	}
	calls.Wait()
	return sum
}

func instantly() {}
