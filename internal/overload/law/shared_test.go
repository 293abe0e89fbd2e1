package law

import (
	"math"
	"testing"
	"time"
)

func callsOf(latency time.Duration, count float64) average { return average{logOf(latency), count} }

func TestTheBaselineFallsReadilyAndDoesNotFollowAQueue(t *testing.T) {
	y := yardstick{allowance: 0.1, noLoad: 0.05, variance: 0.25}
	var b baseline
	feed := func(from, until, latency time.Duration) time.Duration {
		for at := from; at < until; at += 10 * time.Millisecond {
			b.addCalm(at, logOf(latency), y)
		}
		return seconds(latencyOf(b.mean)).Round(time.Millisecond)
	}
	feed(0, 5*time.Second, 50*time.Millisecond)
	if got := feed(5*time.Second, 15*time.Second, 200*time.Millisecond); got != 50*time.Millisecond {
		t.Errorf("ten slow seconds moved it to %v", got)
	}
	if got := feed(15*time.Second, 40*time.Second, 200*time.Millisecond); got != 200*time.Millisecond {
		t.Errorf("a lasting calm at 200ms left it at %v", got)
	}
	if b.check(callsOf(400*time.Millisecond, 16), false, true, y) || latencyOf(b.mean) > 0.201 {
		t.Errorf("a slow cutback bore it out, or moved it to %v", latencyOf(b.mean))
	}
	b.pooled = average{}
	if b.check(callsOf(50*time.Millisecond, 16), true, true, y); latencyOf(b.mean) > 0.06 || !b.doubted {
		t.Errorf("a quick cutback left it at %+v", b)
	}
}

func TestASlowReplicaCutsBackWithTheQuickOnes(t *testing.T) {
	const step = 10 * time.Millisecond
	var quick, slow int
	for wall := time.Duration(0); wall < 16*cutbackPeriod; wall += step {
		s := Sample{Wall: 1000*cutbackPeriod + wall}
		if cutbackIsDue(s, step, cutbackPeriod) {
			quick++
			if cutbackIsDue(s, step, 3*time.Second) {
				slow++
			}
		}
	}
	if quick != 16 || slow != 4 {
		t.Errorf("%d quick cutbacks had %d slow ones among them, want 16 and 4", quick, slow)
	}
}

func TestRoundingKeepsTheMeanConcurrency(t *testing.T) {
	const step, latency, steps = 10 * time.Millisecond, 8, 10_000
	for _, limit := range []float64{0.1, 0.4, 1, 2.5} {
		var (
			h               share
			ends            [steps + latency]int
			inFlight, total int
		)
		for i := range steps {
			inFlight -= ends[i]
			for allowed := h.dither(limit, inFlight, step, latency*step); inFlight < allowed; inFlight++ {
				ends[i+latency]++
			}
			total += inFlight
		}
		if got := float64(total) / steps; math.Abs(got/limit-1) > 0.15 {
			t.Errorf("a limit of %v gave %.2f calls in flight", limit, got)
		}
	}
}

func TestAShareKeepsNearWhatWasBorneOut(t *testing.T) {
	h := share{limit: 8, trusted: 8}
	for range 1000 {
		h.steer(1, 8)
	}
	if h.limit != leastOfTrusted*8 {
		t.Errorf("slow calls took the limit to %v", h.limit)
	}
	for range 1000 {
		h.steer(-1, 3)
	}
	if h.limit < 6 || h.limit > 7 {
		t.Errorf("with 3 calls in flight it grew to %v", h.limit)
	}
}

// A limit takes a moment to reach the gate, and a call that slips in meanwhile waits behind all the others.
func TestOnlyCallsUnderTheLimitShowASharedQueue(t *testing.T) {
	for concurrency, want := range map[int]State{5: SharedQueue, 80: OwnQueue} {
		c, k := DefaultConfig(), knee{state: OwnQueue, plan: plan{limit: 5, noLoad: 0.02}}
		k.delays.baseline.average = callsOf(20*time.Millisecond, baselineCalls)
		s := Sample{Now: 2 * time.Second, Wall: cutbackPeriod / 2}
		for n := range uint64(4) {
			s.Started = append(s.Started, Start{Number: n, At: time.Second, Concurrency: concurrency})
			s.Ended = append(s.Ended, End{Number: n, Latency: time.Second, Concurrency: concurrency})
		}
		k.feed(c, s)
		if k.watchDelay(c, s, 10*time.Millisecond); k.state != want {
			t.Errorf("timeouts at a concurrency of %d led to %v, want %v", concurrency, k.state, want)
		}
	}
}
