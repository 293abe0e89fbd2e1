package brake_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/law"
	"pgregory.net/rapid"
)

const tick = 10 * time.Millisecond

// plant is a service with no bottleneck, behind a gate with no queue. It
// times no call, so that only the brakes can shed.
type plant struct {
	law    law.Law
	config law.Config
	limits law.Limits
	random *rand.Rand
	now    time.Duration

	// latency is how long a call takes, or 0 if calls do not report back.
	latency time.Duration
	// hangs is the share of calls that wait until it is 0 again.
	hangs float64
	// load is read every 100 ms, and at every tick while calls pile up.
	load func() brake.Load

	ending         map[time.Duration]int
	inFlight, hung int
	tokens         float64
	// admitted counts the calls since the last reading.
	admitted, inFlightAtRead int
	readAt                   time.Duration
}

// tally is what happened in a stretch of time.
type tally struct {
	admitted, shed, mostInFlight int
	leastBrake                   float64
	length                       time.Duration
}

func (t tally) rate() float64 { return float64(t.admitted) / t.length.Seconds() }

func newPlant(latency time.Duration) *plant {
	return &plant{config: law.DefaultConfig(), latency: latency, random: rand.New(rand.NewPCG(1, 2)), ending: map[time.Duration]int{}}
}

func loadOf(signal brake.Signal, value float64) (load brake.Load) {
	load.Readings[signal] = brake.Reading{Value: value, Known: true}
	return load
}

// holdAt makes one signal read a fixed value.
func (p *plant) holdAt(signal brake.Signal, value float64, ownCPU bool) {
	load := loadOf(signal, value)
	load.OwnCPU = ownCPU
	p.load = func() brake.Load { return load }
}

// offer sends Poisson traffic.
func (p *plant) offer(perSecond float64, length time.Duration) tally {
	tally := tally{leastBrake: 1, length: length}
	for end := p.now + length; p.now < end; {
		p.now += tick
		s := law.Sample{Now: p.now, Traffic: law.Traffic{Succeeded: p.ending[p.now]}}
		delete(p.ending, p.now)
		if p.hangs == 0 {
			s.Succeeded, p.hung = s.Succeeded+p.hung, 0
		}
		p.inFlight -= s.Succeeded
		p.tokens = min(p.tokens+p.limits.Rate()*tick.Seconds(), max(10, p.limits.Rate()/10)+float64(p.limits.Burst))
		for t := p.random.ExpFloat64(); t < perSecond*tick.Seconds(); t += p.random.ExpFloat64() {
			p.arrive(&s)
		}
		s.InFlight, p.admitted = p.inFlight, p.admitted+s.Admitted
		if p.now-p.readAt >= 100*time.Millisecond || p.inFlight > p.inFlightAtRead*17/16+2 {
			load := p.load()
			s.Load, p.readAt, p.inFlightAtRead, p.admitted = &load, p.now, p.inFlight, 0
		}
		p.limits = step(&p.law, p.config, s)
		tally.admitted, tally.shed = tally.admitted+s.Admitted, tally.shed+s.Held
		tally.mostInFlight, tally.leastBrake = max(tally.mostInFlight, p.inFlight), min(tally.leastBrake, p.limits.Brake)
	}
	return tally
}

func step(l *law.Law, c law.Config, s law.Sample) law.Limits {
	answer := l.Step(c, s)
	if c.Strict {
		return answer.Strict
	}
	return answer.Lanes[0]
}

func (p *plant) arrive(s *law.Sample) {
	watched := p.latency > 0
	if p.limits.BindsAll || watched && p.limits.Cause != law.Open {
		if p.tokens < 1 || watched && p.limits.Concurrency > 0 && p.inFlight >= p.limits.Concurrency {
			s.Held++
			return
		}
		p.tokens--
	}
	s.Admitted++
	if !watched {
		s.Unwatched++
		s.Succeeded++
		return
	}
	p.inFlight++
	if p.random.Float64() < p.hangs {
		p.hung++
		return
	}
	latency := time.Duration(float64(p.latency) * (0.5 + p.random.Float64()))
	p.ending[p.now+max(tick, latency.Round(tick))]++
}

// brakeHeap is a Go heap, in shares of the limit. What is live is known only
// at a collection, which comes when the heap has doubled or the brake asks.
type brakeHeap struct {
	base, perCall    float64
	live, size, peak float64
}

func (p *plant) useHeap(base, perCall float64) *brakeHeap {
	h := &brakeHeap{base: base, perCall: perCall, live: base, size: base}
	p.load = func() brake.Load {
		h.size += float64(p.admitted) * h.perCall
		h.peak = max(h.peak, min(h.size, 2*h.live))
		if h.size >= 2*h.live || p.limits.Cause == law.MemoryPressure && 2*h.live > p.config.Max[brake.Memory] {
			h.live = h.base + float64(p.inFlight)*h.perCall
			h.size = h.live
		}
		return loadOf(brake.Memory, 2*h.live)
	}
	return h
}

// brakeCPU computes each admitted call in turn, and keeps a backlog.
type brakeCPU struct {
	capacity, backlog float64
	// onTime counts the calls that met a backlog of under 100 ms.
	onTime int
}

func (p *plant) useCPU(capacity float64, own bool) *brakeCPU {
	c := &brakeCPU{capacity: capacity}
	p.load = func() brake.Load {
		most := c.capacity * (p.now - p.readAt).Seconds()
		c.backlog += float64(p.admitted) * (1 + 0.07*p.random.NormFloat64())
		done := min(c.backlog, most)
		if c.backlog -= done; c.backlog < c.capacity/10 {
			c.onTime += p.admitted
		}
		load := loadOf(brake.CPU, done/most)
		load.OwnCPU = own
		return load
	}
	return c
}

func wantNoneShed(t *testing.T, when string, tally tally) {
	t.Helper()
	if tally.shed > 0 || tally.admitted == 0 {
		t.Errorf("%s: %d calls shed and %d admitted, want all admitted", when, tally.shed, tally.admitted)
	}
}

func TestBrakeKeepsAHeapUnderItsLimit(t *testing.T) {
	for name, c := range map[string]struct {
		base, perCall  float64
		latency        time.Duration
		warmup, rampup time.Duration
	}{
		"step":           {0.01, 1.0 / 256, 500 * time.Millisecond, 5 * time.Second, 0},
		"cold":           {0.01, 1.0 / 128, 200 * time.Millisecond, 0, 0},
		"small calls":    {0.01, 1.0 / 1024, time.Second, 5 * time.Second, 0},
		"beside a cache": {0.3, 1.0 / 512, 500 * time.Millisecond, 5 * time.Second, 0},
		"ramp":           {0.01, 1.0 / 256, 500 * time.Millisecond, 0, 20 * time.Second},
		"slow ramp":      {0.01, 1.0 / 256, 500 * time.Millisecond, 0, 20 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlant(c.latency)
			heap := p.useHeap(c.base, c.perCall)
			capacity := (0.5 - c.base) / c.perCall / c.latency.Seconds()
			p.offer(capacity/10, c.warmup)
			for at := time.Duration(0); at < c.rampup; at += time.Second {
				p.offer(4*capacity*float64(at)/float64(c.rampup), time.Second)
			}
			p.offer(4*capacity, 5*time.Second)
			surge := p.offer(4*capacity, 5*time.Minute)
			if heap.peak >= 1 || surge.rate() < 0.7*capacity || p.limits.Cause != law.MemoryPressure {
				t.Errorf("memory peaked at %.2f, at %.0f of %.0f calls a second, for cause %q", heap.peak, surge.rate(), capacity, p.limits.Cause)
			}
			p.offer(capacity/4, time.Second)
			wantNoneShed(t, "after the surge", p.offer(capacity/4, 20*time.Second))
			if p.limits.Cause != law.Open {
				t.Errorf("the limits still bind, for cause %q", p.limits.Cause)
			}
		})
	}
}

func TestBrakeCutsCallsThatHaveBecomeHeavier(t *testing.T) {
	p := newPlant(500 * time.Millisecond)
	heap := p.useHeap(0.01, 0.001)
	p.offer(200, 20*time.Second)
	for range 100 {
		heap.perCall += 0.0001
		p.offer(200, time.Second)
	}
	if last := p.offer(200, 10*time.Second); heap.peak > 1.1 || last.rate() < 60 {
		t.Errorf("memory peaked at %.2f, and %.0f calls a second pass where 89 fit", heap.peak, last.rate())
	}
}

func TestBrakeBoundsGoroutinesWhileCallsHang(t *testing.T) {
	for _, share := range []float64{0.1, 0.5, 1} {
		p := newPlant(20 * time.Millisecond)
		p.load = func() brake.Load { return loadOf(brake.Goroutines, float64(50+2*p.inFlight)) }
		p.offer(2000, 5*time.Second)
		p.hangs = share
		if most := p.offer(2000, 2*time.Minute).mostInFlight; 2*most > 1.1*law.DefaultMaxGoroutines {
			t.Errorf("with a share of %v hanging, %d calls piled up", share, most)
		}
		p.hangs = 0
		p.offer(2000, 2*time.Second)
		wantNoneShed(t, "after the hang", p.offer(2000, 10*time.Second))
	}
}

func TestBrakeLeavesAFullCacheAlone(t *testing.T) {
	// A heap that is over half of a cgroup's limit reads above 1.
	for _, cache := range []float64{0.92, 1.84} {
		for _, latency := range []time.Duration{0, 100 * time.Millisecond} {
			p := newPlant(latency)
			p.holdAt(brake.Memory, 0.02, false)
			p.offer(0, time.Second)
			p.load = func() brake.Load { return loadOf(brake.Memory, cache+0.0001*float64(p.inFlight)) }
			p.offer(0, time.Second)
			wantNoneShed(t, "steady", p.offer(100, time.Minute))
			wantNoneShed(t, "a step up", p.offer(1500, time.Minute))
		}
	}
}

func TestBrakeDoesNotBlameTheFirstCallsForACache(t *testing.T) {
	p := newPlant(100 * time.Millisecond)
	p.holdAt(brake.Memory, 0.02, false)
	p.offer(0, time.Second)
	p.holdAt(brake.Memory, 0.92, false)
	wantNoneShed(t, "a sudden start", p.offer(5000, 10*time.Second))
}

func TestBrakeLeavesACacheThatFillsUnderTrafficAlone(t *testing.T) {
	p := newPlant(100 * time.Millisecond)
	p.load = func() brake.Load { return loadOf(brake.Memory, min(0.92, p.now.Minutes())) }
	wantNoneShed(t, "filling", p.offer(500, 3*time.Minute))
}

func TestBrakeLeavesHealthyGrowthInMemoryAlone(t *testing.T) {
	p := newPlant(500 * time.Millisecond)
	heap := p.useHeap(0.01, 1.0/1024)
	p.offer(20, 5*time.Second)
	wantNoneShed(t, "a step up", p.offer(620, time.Minute))
	if heap.peak < 0.65 {
		t.Errorf("memory peaked at only %.2f", heap.peak)
	}
}

func TestBrakeLeavesANeighboursCPUAlone(t *testing.T) {
	for _, latency := range []time.Duration{0, 20 * time.Millisecond} {
		p := newPlant(latency)
		p.holdAt(brake.CPU, 0.5, false)
		p.offer(400, 8*time.Second)
		p.holdAt(brake.CPU, 1, false)
		wantNoneShed(t, "the neighbour starts", p.offer(400, time.Minute))
		wantNoneShed(t, "a step up beside it", p.offer(4000, time.Minute))
	}
}

func TestBrakeLetsGoWhenItDoesNotHelp(t *testing.T) {
	for _, signal := range []brake.Signal{brake.CPU, brake.Memory} {
		for _, latency := range []time.Duration{0, 100 * time.Millisecond} {
			if signal == brake.CPU && latency > 0 {
				continue
			}
			for _, value := range []float64{0.96, 0.99} {
				p := newPlant(latency)
				p.holdAt(signal, 0.3, false)
				p.offer(100, 10*time.Second)
				// By chance, something else uses it up just after traffic grows.
				p.offer(1000, 300*time.Millisecond)
				p.holdAt(signal, value, false)
				if p.offer(1000, 10*time.Second).shed == 0 {
					t.Errorf("signal %d at %v: the brake never tried", signal, value)
				}
				wantNoneShed(t, "after the try", p.offer(1000, 5*time.Minute))
			}
		}
	}
}

// A neighbour's load is never flat, and often dips under the maximum.
func TestBrakeLetsGoOfANoisyNeighbourThatCameWithTheTraffic(t *testing.T) {
	for _, rates := range [][2]float64{{5, 50}, {20, 200}, {200, 1000}, {2000, 6000}} {
		for _, least := range []float64{0.88, 0.92, 0.99} {
			p := newPlant(0)
			p.holdAt(brake.CPU, 0.05, false)
			p.offer(rates[0], 10*time.Second)
			p.load = func() brake.Load { return loadOf(brake.CPU, least+(1-least)*p.random.Float64()) }
			// Noise can pass for a fall in the first dip.
			p.offer(rates[1], 10*time.Second)
			wantNoneShed(t, fmt.Sprint(rates, " a second, CPU from ", least), p.offer(rates[1], 5*time.Minute))
		}
	}
}

func TestBrakeTriesOwnCPUEverMoreRarely(t *testing.T) {
	p := newPlant(0)
	p.holdAt(brake.CPU, 1, true)
	p.offer(400, 20*time.Minute)
	if later := p.offer(400, time.Hour); later.shed == 0 || later.rate() < 0.98*400 {
		t.Errorf("%d calls shed in an hour, want a few", later.shed)
	}
}

func TestBrakeNeedsAReading(t *testing.T) {
	for _, latency := range []time.Duration{0, 100 * time.Millisecond} {
		p := newPlant(latency)
		known := true
		p.load = func() brake.Load {
			share := 0.1 + float64(p.admitted)/100 + float64(p.inFlight)/100
			var load brake.Load
			for signal, value := range (brake.Maxima{share, share, share * law.DefaultMaxGoroutines}) {
				load.Readings[signal] = brake.Reading{Value: value, Known: known}
			}
			return load
		}
		p.offer(100, 5*time.Second)
		if p.offer(5000, 5*time.Second).shed == 0 {
			t.Error("nothing was shed while the signals were known")
		}
		known = false
		p.offer(5000, 100*time.Millisecond)
		wantNoneShed(t, "with no readings", p.offer(50_000, 5*time.Second))
	}
}

func TestBrakeInStrictModeNeedsNoProof(t *testing.T) {
	for _, signal := range []brake.Signal{brake.CPU, brake.Memory, brake.Goroutines} {
		p := newPlant(20 * time.Millisecond)
		p.config.Strict = true
		p.holdAt(signal, 1.02*p.config.Max[signal], false)
		p.offer(400, time.Second)
		for range 60 {
			if p.offer(400, time.Second); p.limits.Brake > 0.5 {
				t.Fatalf("signal %d is over at %v, but the brake is %v", signal, p.now, p.limits.Brake)
			}
		}
		p.holdAt(signal, p.config.Max[signal]/2, false)
		if p.offer(400, 3*time.Second); p.limits.Brake != 1 {
			t.Errorf("signal %d has been under for 3 s, but the brake is %v", signal, p.limits.Brake)
		}
		p.offer(400, 15*time.Second)
		wantNoneShed(t, "recovered", p.offer(400, 5*time.Second))
	}
}

func TestBrakeSteersUnwatchedCallsByCPU(t *testing.T) {
	p := newPlant(0)
	p.config.Max[brake.CPU] = 0.95
	p.holdAt(brake.CPU, 0.25, true)
	wantNoneShed(t, "at 25%", p.offer(400, time.Minute))
	// The smoothed value passes 95% after 1.01 s.
	p.holdAt(brake.CPU, 0.975, true)
	wantNoneShed(t, "before the smoothed value is over", p.offer(400, time.Second))
	if over := p.offer(400, time.Second); over.shed == 0 || over.leastBrake == 1 || p.limits.Cause != law.CPUPressure {
		t.Errorf("over the maximum: %+v, for cause %q", over, p.limits.Cause)
	}
}

func TestBrakeKeepsUnwatchedCallsOnTimeInASurge(t *testing.T) {
	for _, own := range []bool{true, false} {
		for _, surge := range []float64{600, 1500, 5000} {
			p := newPlant(0)
			cpu := p.useCPU(500, own)
			p.offer(250, 8*time.Second)
			cpu.onTime = 0
			p.offer(surge, 30*time.Second)
			if goodput := float64(cpu.onTime) / 30 / cpu.capacity; goodput < 0.75 {
				t.Errorf("goodput is %.2f at %v calls a second", goodput, surge)
			}
			p.offer(250, time.Second)
			wantNoneShed(t, "after the surge", p.offer(250, 20*time.Second))
		}
	}
}

func TestBrakeStaysInRange(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	value := rapid.OneOf(rapid.Float64Range(0, 1.1), rapid.Float64Range(0, math.MaxFloat64))
	count := rapid.OneOf(rapid.IntRange(0, 200), rapid.IntRange(0, 1<<24))
	pause := rapid.SampledFrom([]time.Duration{0, 1, tick, 100 * time.Millisecond, 2 * time.Second, 1000 * time.Hour})
	rapid.Check(t, func(t *rapid.T) {
		var l law.Law
		c, s := law.DefaultConfig(), law.Sample{}
		c.Strict = rapid.Bool().Draw(t, "strict")
		for range 60 {
			s.Now += pause.Draw(t, "pause")
			s.InFlight, s.Unwatched = count.Draw(t, "in flight"), count.Draw(t, "unwatched")
			s.Admitted, s.Succeeded = s.Unwatched+count.Draw(t, "watched"), s.Unwatched+count.Draw(t, "succeeded")
			s.Load = &brake.Load{OwnCPU: rapid.Bool().Draw(t, "own")}
			for signal := range s.Load.Readings {
				s.Load.Readings[signal] = brake.Reading{Value: value.Draw(t, "value"), Known: rapid.IntRange(0, 19).Draw(t, "missing") != 19}
			}
			if limits := step(&l, c, s); !(limits.Brake > 0 && limits.Brake <= 1) || limits.Concurrency < 0 {
				t.Fatalf("limits are %+v", limits)
			}
		}
	})
}
