package adaptivehttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/testkit/hiddenlimit"
)

const work = 10 * time.Millisecond

func bucketOf(rate, burst float64) hiddenlimit.Spec {
	return hiddenlimit.Spec{Kind: hiddenlimit.Bucket, Limit: rate, Burst: burst, Latency: work}
}

func apiOf(spec hiddenlimit.Spec) *hiddenlimit.API { return hiddenlimit.New(spec, time.Minute, 1) }

func unlimited(http.ResponseWriter, *http.Request) { time.Sleep(work) }

// withUsualBreakers undoes newLimiter's, which open at the first failure.
func withUsualBreakers(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	return newLimiter(t, append(options, adaptive.WithBreaker(breaker.Settings{}))...)
}

// byQuery takes a call's key and priority from its query.
var byQuery = adaptivehttp.WithRequest(func(r *http.Request) adaptive.Request {
	request := adaptivehttp.DescribeOutgoing(r)
	if request.Key = r.URL.Query().Get("key"); r.URL.Query().Has("urgent") {
		request.Priority = adaptive.High
	}
	return request
})

func clientTo(l *adaptive.Limiter, api http.HandlerFunc, options ...adaptivehttp.Option) *http.Client {
	// The way there takes time, or a loop of refusals would stop a fake clock.
	wire := func(w http.ResponseWriter, r *http.Request) { time.Sleep(100 * time.Microsecond); api(w, r) }
	return &http.Client{Transport: adaptivehttp.Transport(l, inProcess(wire), append(options, byQuery)...)}
}

func waitingClient(t *testing.T, api http.HandlerFunc) *http.Client {
	return clientTo(withUsualBreakers(t), api, adaptivehttp.WithWaiting())
}

func try(ctx context.Context, client *http.Client, url string) (accepted bool, err error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	response, err := client.Do(request)
	if err != nil {
		return false, err
	}
	return response.StatusCode == http.StatusOK, response.Body.Close()
}

// drive scores calls to url against spec. A # in url is a new number each time, and a $ a new word.
func drive(t *testing.T, client *http.Client, url string, spec hiddenlimit.Spec, length time.Duration) hiddenlimit.Score {
	var calls atomic.Int64
	return hiddenlimit.Drive(t.Context(), spec, length, func(ctx context.Context) (bool, error) {
		number := fmt.Sprint(calls.Add(1))
		word := strings.Map(func(digit rune) rune { return digit - '0' + 'a' }, number)
		return try(ctx, client, strings.NewReplacer("#", number, "$", word).Replace(url))
	})
}

// driveAll drives all the URLs at once, and returns the calls a second that each had accepted.
func driveAll(t *testing.T, client *http.Client, length time.Duration, urls ...string) []float64 {
	rates := make([]float64, len(urls))
	var all sync.WaitGroup
	for i, url := range urls {
		all.Go(func() { rates[i] = drive(t, client, url, bucketOf(1, 1), length).Achieved })
	}
	all.Wait()
	return rates
}

// freeRate is the least that the workers of one URL make of an API with no limit.
const freeRate = 0.6 * hiddenlimit.Workers * float64(time.Second/work)

// The package pace has the whole grid. This has each way in which HTTP tells of a limit.
func TestHiddenLimitsAreFound(t *testing.T) {
	for _, run := range []struct {
		spec   hiddenlimit.Spec
		length time.Duration
	}{
		{bucketOf(50, 5), 8 * time.Second},
		{hiddenlimit.Spec{Kind: hiddenlimit.Bucket, Limit: 100, Burst: 1, Latency: work, Status: http.StatusServiceUnavailable}, 20 * time.Second},
		{hiddenlimit.Spec{Kind: hiddenlimit.AtOnce, Limit: 6, Latency: 5 * work, Status: http.StatusServiceUnavailable}, 20 * time.Second},
		{hiddenlimit.Spec{Kind: hiddenlimit.Window, Limit: 20, Window: 10 * time.Second, Latency: work, Status: http.StatusServiceUnavailable}, 100 * time.Second},
		{hiddenlimit.Spec{Kind: hiddenlimit.Bucket, Limit: 20, Burst: 20, Latency: work, Hint: hiddenlimit.RetryAfter}, 90 * time.Second},
		{hiddenlimit.Spec{Kind: hiddenlimit.Window, Limit: 5, Window: time.Second, Latency: work, Hint: hiddenlimit.RateLimit}, 90 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := waitingClient(t, hiddenlimit.New(run.spec, run.length, 1).ServeHTTP)
			if score := drive(t, client, "http://a.example", run.spec, run.length); !score.MeetsTarget() {
				t.Errorf("%v, for %v: %+v", run.spec, run.length, score)
			}
		})
	}
}

func TestALimitOverManyPathsOrKeysIsFound(t *testing.T) {
	for _, url := range []string{"http://a.example/users/#/orders", "http://a.example/users/$", "http://a.example/?key=#"} {
		synctest.Test(t, func(t *testing.T) {
			spec := bucketOf(100, 10)
			if score := drive(t, waitingClient(t, apiOf(spec).ServeHTTP), url, spec, 20*time.Second); !score.MeetsTarget() {
				t.Errorf("%s: %+v", url, score)
			}
		})
	}
}

func TestALimitHoldsBackOnlyTheCallsThatItCovers(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for limited, free := range map[string]string{
		"http://a.example/slow/#": "http://a.example/items/#", "http://slow.example": "http://a.example",
		"http://slow:secret@a.example": "http://ann:secret@a.example", "http://a.example?key=slow": "http://a.example?key=ann",
	} {
		synctest.Test(t, func(t *testing.T) {
			api := apiOf(bucketOf(100, 10))
			client := waitingClient(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.Contains(r.URL.String(), "slow") {
					api.ServeHTTP(w, r)
				} else {
					unlimited(w, r)
				}
			})
			if rates := driveAll(t, client, 2*time.Second, limited, free); rates[0] < 80 || rates[1] < freeRate {
				t.Errorf("%s and %s made %v calls a second", limited, free, rates)
			}
		})
	}
}

func TestTwoEndpointsEachGetTheirOwnLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		apis := map[string]*hiddenlimit.API{"/search": apiOf(bucketOf(20, 5)), "/items": apiOf(bucketOf(200, 5))}
		client := waitingClient(t, func(w http.ResponseWriter, r *http.Request) { apis[r.URL.Path].ServeHTTP(w, r) })
		driveAll(t, client, 40*time.Second, "http://a.example/search", "http://a.example/items")
		if rates := driveAll(t, client, 10*time.Second, "http://a.example/search", "http://a.example/items"); rates[0] < 18 || rates[1] < 180 {
			t.Errorf("they made %v calls a second, want 20 and 200", rates)
		}
	})
}

func TestWaitersGoByPriorityAndThenByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := waitingClient(t, apiOf(bucketOf(100, 10)).ServeHTTP)
		const ann, bob = "http://a.example?key=ann", "http://a.example?key=bob"
		if rates := driveAll(t, client, 10*time.Second, ann, ann, ann, bob); rates[3] < 40 || rates[3] > 60 {
			t.Errorf("with a quarter of the workers, bob made %v of 100 calls a second", rates[3])
		}
		if rates := driveAll(t, client, 10*time.Second, ann, bob+"&urgent"); rates[1] < 90 {
			t.Errorf("the urgent calls were %v of 100 a second", rates[1])
		}
	})
}

func TestRandomRefusalsAreNoLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, share := range []float64{0.01, 0.03, 0.1, 0.3} {
		synctest.Test(t, func(t *testing.T) {
			spec := hiddenlimit.Spec{Kind: hiddenlimit.AtOnce, Limit: hiddenlimit.Workers, Latency: 20 * work, Noise: share}
			client := waitingClient(t, apiOf(spec).ServeHTTP)
			if score := drive(t, client, "http://a.example", spec, time.Minute); score.Achieved < 0.5 || score.Errors > 0 {
				t.Errorf("%v: %+v", spec, score)
			}
		})
	}
}

func TestPacingEndsWithItsCause(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	synctest.Test(t, func(t *testing.T) {
		spec := bucketOf(50, 5)
		api := http.HandlerFunc(apiOf(spec).ServeHTTP)
		client := clientTo(withUsualBreakers(t), func(w http.ResponseWriter, r *http.Request) { api(w, r) })
		drive(t, client, "http://a.example", spec, 2*time.Second)
		api = unlimited
		drive(t, client, "http://a.example", spec, 5*time.Second)
		if rates := driveAll(t, client, time.Second, "http://a.example"); rates[0] < freeRate {
			t.Errorf("5 s after the limit was lifted, %v calls a second are made", rates[0])
		}

		api = apiOf(spec).ServeHTTP
		drive(t, client, "http://a.example", spec, time.Second)
		api = unlimited
		time.Sleep(time.Minute)
		if score := drive(t, client, "http://a.example", spec, 5*work); score.Errors > 0 {
			t.Errorf("after a quiet minute, %d calls were held back", score.Errors)
		}
	})
}

func TestACallThatCannotWaitIsRefusedAndToldWhenToRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := bucketOf(50, 5)
		client := clientTo(withUsualBreakers(t), apiOf(spec).ServeHTTP)
		score := hiddenlimit.Drive(t.Context(), spec, 30*time.Second, func(ctx context.Context) (bool, error) {
			start := time.Now()
			accepted, err := try(ctx, client, "http://a.example")
			if err == nil || ctx.Err() != nil {
				return accepted, err
			}
			refused, _ := errors.AsType[*adaptivehttp.RefusedError](err)
			if waited := time.Since(start); !errors.Is(err, adaptive.ErrLimited) || !refused.ServerAsked || refused.RetryAfter <= 0 || waited > 2*adaptive.DefaultMaxDelay {
				t.Errorf("after %v the error is %v: %+v", waited, err, refused)
			}
			time.Sleep(refused.RetryAfter)
			return false, err
		})
		if score.Achieved < 0.9 || score.Refused > 0.06 || score.Errors == 0 {
			t.Errorf("the score is %+v", score)
		}
	})
}

func TestObserveModeIsNeverPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := bucketOf(50, 5)
		spec.Hint = hiddenlimit.RateLimit
		client := clientTo(withUsualBreakers(t, adaptive.WithMode(adaptive.Observe)), apiOf(spec).ServeHTTP, adaptivehttp.WithWaiting())
		if score := drive(t, client, "http://a.example", spec, 20*time.Millisecond); score.Refused < 0.99 || score.Errors > 0 {
			t.Errorf("the score is %+v", score)
		}
	})
}

func TestAHostThatOnlyFailsOpensItsBreaker(t *testing.T) {
	for workedFor, opensWithin := range map[time.Duration]time.Duration{0: time.Second, time.Second: 20 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			dies := time.Now().Add(workedFor)
			client := waitingClient(t, func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(dies) {
					unlimited(w, r)
				} else {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			ctx, stop := context.WithCancelCause(t.Context())
			defer stop(nil)
			hiddenlimit.Drive(ctx, bucketOf(1, 1), workedFor+opensWithin, func(ctx context.Context) (bool, error) {
				accepted, err := try(ctx, client, "http://a.example")
				if err != nil && ctx.Err() == nil {
					stop(err)
				}
				return accepted, err
			})
			if err := context.Cause(ctx); !errors.Is(err, adaptive.ErrBreakerOpen) {
				t.Errorf("%v after a host that had worked for %v died, the error is %v", opensWithin, workedFor, err)
			}
		})
	}
}

func TestASlow503IsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := withUsualBreakers(t)
		client := clientTo(l, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				time.Sleep(time.Second)
			}
			asAsked(w, r)
		})
		for _, path := range []string{"/", "/?status=503", "/slow?status=503"} {
			wantSent(t, client, "http://a.example"+path, nil)
		}
		wantCalls(t, l, adaptive.Calls{Admitted: 3, Succeeded: 1, Ignored: 1, Failed: 1})
	})
}

func TestAWaiterSitsOutWhatTheServerAskedUntilItsContextEnds(t *testing.T) {
	for status, header := range map[int]http.Header{
		http.StatusTooManyRequests: {"Retry-After": {"7"}},
		http.StatusOK:              {"Ratelimit": {`"api";r=0;t=7`}},
	} {
		synctest.Test(t, func(t *testing.T) {
			client := waitingClient(t, func(w http.ResponseWriter, _ *http.Request) {
				for name, values := range header {
					w.Header()[name] = values
				}
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "real")
			})
			wantSent(t, client, "http://a.example", nil)
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := try(ctx, client, "http://a.example"); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
				t.Errorf("%v: after %v the error is %v", header, time.Since(start), err)
			}
			if wantSent(t, client, "http://a.example", nil); time.Since(start).Round(time.Millisecond) != 7*time.Second {
				t.Errorf("%v: the call was answered after %v", header, time.Since(start))
			}
		})
	}
}

func TestAnOpenBodyCountsAgainstTheServersCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int64
		spec := hiddenlimit.Spec{Kind: hiddenlimit.AtOnce, Limit: 4, Latency: 100 * time.Millisecond}
		client := waitingClient(t, func(w http.ResponseWriter, _ *http.Request) {
			if open.Add(1) > int64(spec.Limit) {
				open.Add(-1)
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
		score := hiddenlimit.Drive(t.Context(), spec, time.Minute, func(ctx context.Context) (bool, error) {
			response, err := client.Transport.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "http://a.example", nil))
			if err != nil {
				return false, err
			}
			if response.StatusCode == http.StatusOK {
				time.Sleep(spec.Latency)
				open.Add(-1)
			}
			return response.StatusCode == http.StatusOK, response.Body.Close()
		})
		if !score.MeetsTarget() {
			t.Errorf("the score is %+v", score)
		}
	})
}

func TestACallThatWaitsTwiceIsChargedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const quota = 1000
		l := withUsualBreakers(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "daily", Limit: adaptive.Per(quota, 24*time.Hour), Burst: quota}}}))
		client := clientTo(l, apiOf(bucketOf(10, 1)).ServeHTTP, adaptivehttp.WithWaiting())
		var calls sync.WaitGroup
		for range hiddenlimit.Workers {
			calls.Go(func() { _, _ = try(t.Context(), client, "http://a.example") })
		}
		calls.Wait()
		if d, _ := l.Allow(t.Context(), adaptive.Request{}); d.Remaining != quota-hiddenlimit.Workers-1 {
			t.Errorf("after %d calls, %d of %d remain", hiddenlimit.Workers+1, d.Remaining, quota)
		}
	})
}
