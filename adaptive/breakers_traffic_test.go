package adaptive_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

// arrivals starts calls at random, at a rate and for a time. The function that it returns waits for them.
func arrivals(perSecond float64, lasting time.Duration, call func(i int)) (wait func()) {
	var calls sync.WaitGroup
	random := rand.New(rand.NewPCG(1, 2))
	for i, start := 0, time.Now(); time.Since(start) < lasting; i++ {
		calls.Go(func() { call(i) })
		time.Sleep(time.Duration(random.ExpFloat64() / perSecond * float64(time.Second)))
	}
	return calls.Wait
}

func TestAServiceThatShedsForItselfLosesNoGoodput(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, keys := range []int{1, 200} {
		for _, calm := range []time.Duration{0, 8 * time.Second} {
			bubble(t, fmt.Sprint(keys, " keys after ", calm), func(t *testing.T) {
				goodput := func(guard func(key string, work func(context.Context) (int, error))) int64 {
					var served atomic.Int64
					workers := make(chan struct{}, 5)
					call := func(i int) {
						guard(strconv.Itoa(i%keys), func(context.Context) (int, error) {
							select {
							case workers <- struct{}{}:
								time.Sleep(50 * time.Millisecond)
								<-workers
								served.Add(1)
								return 0, nil
							default:
								return 0, errBroken
							}
						})
					}
					arrivals(20, calm, call)()
					served.Store(0)
					arrivals(300, 30*time.Second, call)()
					return served.Load()
				}
				bare := goodput(func(_ string, work func(context.Context) (int, error)) { _, _ = work(t.Context()) })
				l := newLimiter(t)
				limited := goodput(func(key string, work func(context.Context) (int, error)) {
					_, _ = adaptive.Do(t.Context(), l, adaptive.Request{Resource: "/search", Key: key}, work, nil)
				})
				if t.Log(limited, bare); limited < bare*99/100 {
					t.Errorf("%d calls succeeded, and %d with no limiter: %+v", limited, bare, l.Status().Calls)
				}
			})
		}
	}
}

func TestCallersThatLeaveOpenTheBreakerOnlyOfARouteThatHangs(t *testing.T) {
	const never = 1 << 30
	for name, c := range map[string]struct {
		keys, answerEvery int
		patience          time.Duration
		wasHealthy        bool
		noFallback, opens bool
	}{
		"a hang":                 {keys: 50, answerEvery: never, patience: time.Second, opens: true},
		"a hang after health":    {keys: 50, answerEvery: never, patience: time.Second, wasHealthy: true, opens: true},
		"a hang with one key":    {keys: 1, answerEvery: never, patience: time.Second, opens: true},
		"a short deadline":       {keys: 1, answerEvery: never, patience: 100 * time.Millisecond},
		"long polls":             {keys: 50, answerEvery: 20, patience: 2 * time.Second},
		"polls with no fallback": {keys: 50, answerEvery: never, patience: 2 * time.Second, noFallback: true},
	} {
		bubble(t, name, func(t *testing.T) {
			l, fallback := newLimiter(t), degrade.Value("fallback")
			if c.noFallback {
				fallback = nil
			}
			answers := true
			call := func(i int) {
				ctx, leave := context.WithCancel(t.Context())
				defer time.AfterFunc(c.patience, leave).Stop()
				_, _ = adaptive.Do(ctx, l, adaptive.Request{Resource: "/search", Key: strconv.Itoa(i % c.keys)}, func(ctx context.Context) (string, error) {
					if !answers && (i+1)%c.answerEvery != 0 {
						<-ctx.Done()
					}
					return "", ctx.Err()
				}, fallback)
			}
			if c.wasHealthy {
				arrivals(10, 12*time.Second, call)()
			}
			answers = false
			arrivals(10, 30*time.Second, call)()
			if s := l.Status().Calls; c.opens && (s.CutOff < 100 || s.CutOff+s.Shed < 200) || !c.opens && s.CutOff > 0 {
				t.Errorf("calls are %+v", s)
			}
		})
	}
}
