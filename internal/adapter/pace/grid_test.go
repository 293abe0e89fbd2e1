package pace

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/hiddenlimit"
)

var seed = flag.Uint64("seed", 1, "seeds the model API's latencies and random refusals")

const ms = time.Millisecond

type spec = hiddenlimit.Spec

func bucket(rate, burst float64) spec {
	return spec{Kind: hiddenlimit.Bucket, Limit: rate, Burst: burst}
}

// window starts the run the given part of the way into one.
func window(rate float64, length time.Duration, phase float64) spec {
	return spec{Kind: hiddenlimit.Window, Limit: rate, Window: length, Phase: duration(phase * length.Seconds())}
}

func atOnce(calls float64, latency time.Duration) spec {
	return spec{Kind: hiddenlimit.AtOnce, Limit: calls, Latency: latency}
}

// lengthOf is time for 1,000 calls, 10 windows and 8 s, at each of a spec's limits.
func lengthOf(s spec) time.Duration {
	rate := min(s.Limit, cmp.Or(s.Then, s.Limit))
	if s.Kind == hiddenlimit.AtOnce {
		rate /= s.Latency.Seconds()
	}
	length := max(duration(1000/rate), 10*s.Window, 8*time.Second)
	if s.Then > 0 {
		return 2 * length
	}
	return length
}

// play has waiting workers call a model API on fake time. By default the API is near and quick.
func play(t *testing.T, s spec, length time.Duration) (score hiddenlimit.Score) {
	s.Latency, s.Trip = cmp.Or(s.Latency, 3*ms), cmp.Or(s.Trip, ms/5)
	synctest.Test(t, func(t *testing.T) {
		p, api := newPacer(t, true), hiddenlimit.New(s, length, *seed)
		score = hiddenlimit.Drive(t.Context(), s, length, func(ctx context.Context) (bool, error) {
			var call Call
			d, ticket, err := p.Admit(ctx, &call)
			if err != nil {
				return false, err
			}
			defer ticket.End()
			a, outcome := answerOf(api.Call(), s.Hint), adaptive.Success
			if ticket.Answer(ctx, &call, a) {
				outcome = adaptive.Ignored
			}
			d.Done(outcome)
			return a.Kind == Accepted, nil
		})
	})
	t.Logf("%.1f%% of the limit, %.1f%% refused, in %v", 100*score.Achieved, 100*score.Refused, length)
	return score
}

func answerOf(told hiddenlimit.Answer, hint hiddenlimit.Hint) Answer {
	a := Answer{Kind: Limited}
	if told.Accepted {
		a.Kind = Accepted
	} else if hint == hiddenlimit.RetryAfter {
		a.RetryAfter = told.Reset
	}
	if hint == hiddenlimit.RateLimit {
		a.Quota = Quota{Remaining: told.Remaining, Reset: told.Reset, Limit: told.Limit}
	}
	return a
}

func wantScore(t *testing.T, s spec, length time.Duration, leastAchieved, mostRefused float64) {
	t.Run(fmt.Sprint(s), func(t *testing.T) {
		t.Parallel()
		if score := play(t, s, length); score.Achieved < leastAchieved || score.Refused >= mostRefused || score.Errors > 0 {
			t.Errorf("the score is %+v, want %v achieved and under %v refused", score, leastAchieved, mostRefused)
		}
	})
}

func wantTarget(t *testing.T, s spec, length time.Duration) {
	wantScore(t, s, length, hiddenlimit.LeastAchieved, hiddenlimit.MostRefused)
}

func TestGridOfRates(t *testing.T) {
	for _, rate := range []float64{1, 5, 20, 50, 200, 1000} {
		for _, s := range []spec{
			bucket(rate, 1), bucket(rate, max(2, rate/10)), bucket(rate, max(5, rate)),
			window(rate, time.Second, 0), window(rate, time.Second, 0.3), window(rate, time.Second, 0.7),
		} {
			wantTarget(t, s, lengthOf(s))
		}
	}
	for _, s := range []spec{bucket(5000, 500), window(5000, time.Second, 0.3)} {
		wantTarget(t, s, lengthOf(s))
	}
}

func TestGridOfLongWindows(t *testing.T) {
	for _, phase := range []float64{0, 0.5, 0.935} {
		for _, s := range []spec{window(1, 10*time.Second, phase), window(20, 10*time.Second, phase), window(5, time.Minute, phase)} {
			wantTarget(t, s, lengthOf(s))
		}
	}
}

func TestGridOfCaps(t *testing.T) {
	for _, calls := range []float64{1, 2, 4, 10, 24} {
		for _, latency := range []time.Duration{20 * ms, time.Second} {
			s := atOnce(calls, latency)
			wantTarget(t, s, lengthOf(s))
		}
	}
}

func TestGridOfChanges(t *testing.T) {
	for _, s := range []spec{
		bucket(4, 2), bucket(40, 1), bucket(40, 10), bucket(400, 40),
		window(4, time.Second, 0.3), window(40, time.Second, 0.3), window(400, time.Second, 0.3), atOnce(8, 50*ms),
	} {
		for _, factor := range []float64{0.25, 0.5, 2} {
			s.Then = factor * s.Limit
			wantTarget(t, s, lengthOf(s))
		}
		// It takes a few windows or spans to find a higher limit, and the more it rose the more that time costs.
		s.Then = 4 * s.Limit
		wantScore(t, s, lengthOf(s), 0.8, hiddenlimit.MostRefused)
	}
}

func TestGridOfFarServers(t *testing.T) {
	for _, s := range []spec{bucket(5, 1), bucket(50, 10), bucket(100, 100), window(50, time.Second, 0), window(50, time.Second, 0.7)} {
		s.Trip = 150 * ms
		wantTarget(t, s, 2*lengthOf(s))
	}
}

// A slow API has many calls in flight, so its rate is easily taken for a cap on them.
func TestGridOfSlowServers(t *testing.T) {
	for _, s := range []spec{bucket(5, 5), bucket(20, 2), bucket(100, 5), window(20, time.Second, 0)} {
		s.Latency = duration(10 / s.Limit)
		wantTarget(t, s, lengthOf(s))
	}
}

// A wait that is rounded up to a second makes each refusal dear, so these runs are longer.
func TestGridOfHeaders(t *testing.T) {
	for _, hint := range []hiddenlimit.Hint{hiddenlimit.RetryAfter, hiddenlimit.RateLimit} {
		for _, s := range []spec{bucket(5, 10), bucket(50, 5), bucket(50, 50), bucket(200, 20), window(50, time.Second, 0.3), window(20, 10*time.Second, 0.3)} {
			s.Hint = hint
			wantTarget(t, s, max(3*time.Minute, lengthOf(s)))
		}
	}
}

func TestAShortRunMeetsTheTarget(t *testing.T) {
	for _, s := range []spec{bucket(50, 5), bucket(50, 50), window(50, time.Second, 0), atOnce(4, 50*ms)} {
		wantTarget(t, s, 8*time.Second)
	}
}

func TestAnOutageIsNoLowerLimit(t *testing.T) {
	for _, s := range []spec{bucket(50, 1), bucket(50, 10), window(50, time.Second, 0)} {
		s.Outage = 3 * time.Second
		wantTarget(t, s, time.Minute)
	}
}

// These miss the target, through jitter, whole-second waits or the refusals of the first search. They should get no worse.
func TestTheHardCases(t *testing.T) {
	far, told := bucket(50, 1), bucket(50, 1)
	far.Trip, told.Hint = 150*ms, hiddenlimit.RetryAfter
	for s, seconds := range map[spec]time.Duration{far: 60, told: 60, bucket(5000, 1): 8, window(20, 4*time.Second, 0.935): 50} {
		wantScore(t, s, seconds*time.Second, 0.75, 0.06)
	}
	wantScore(t, bucket(1, 1), time.Minute, 0.8, 0.3)
}

func TestRandomRefusalsAreNoLimit(t *testing.T) {
	s := atOnce(hiddenlimit.Workers, 200*ms)
	for _, s.Noise = range []float64{0.01, 0.03, 0.1, 0.3} {
		wantScore(t, s, 3*time.Minute, 0.7, s.Noise+0.01)
	}
}

func TestALimitIsFoundThroughAFewRandomRefusals(t *testing.T) {
	for _, s := range []spec{atOnce(8, 50*ms), bucket(100, 10)} {
		s.Noise = 0.01
		wantScore(t, s, time.Minute, 0.8, s.Noise+hiddenlimit.MostRefused)
	}
}
