package loadtest

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// mostRequests bounds a step, and so the memory that its samples take.
	mostRequests = 1_000_000
	// keptLatencies is about how many of a step's latencies outlive it.
	keptLatencies = 1000
	// A step keeps up if its successes fall short by no more than shortfallShare, or by chance.
	shortfallShare = 0.04
	// A ramp step's errors are not taken for overload if its throughput is growth times that of any earlier step.
	growth = 1.3
	// The generator is the bottleneck if its lag is at least noticeableLag, and lagShare of the added latency.
	noticeableLag = 20 * time.Millisecond
	lagShare      = 0.15

	// A target is no longer busy once it answers nothing for so many times the gap between requests.
	silentGaps = 16

	rulePrefix = "the rule "
	redirected = "redirected"
)

type outcome uint8

const (
	succeeded outcome = iota
	shed
	overQuota
	failed
	timedOut
	broken
	unsent
)

// sample is one request. Its latency counts from when it was due.
type sample struct {
	latency, lag time.Duration
	outcome      outcome
	detail       string
	// quotaRate is the rate that a quota's refusal said it allows, or 0.
	quotaRate float64
}

// Counts says how requests ended.
type Counts struct {
	Succeeded int `json:"succeeded"`
	// Shed were refused for overload or by a breaker, and OverQuota by a rule or with a bare 429.
	Shed      int `json:"shed"`
	OverQuota int `json:"over_quota"`
	// Failed got another status from 400 up.
	Failed   int `json:"failed"`
	TimedOut int `json:"timed_out"`
	Broken   int `json:"broken"`
	// Unsent found no free file or port on this machine.
	Unsent int `json:"unsent"`
}

func (c *Counts) add(f outcome) {
	*[...]*int{&c.Succeeded, &c.Shed, &c.OverQuota, &c.Failed, &c.TimedOut, &c.Broken, &c.Unsent}[f]++
}

func (c Counts) refused() int { return c.Shed + c.OverQuota }
func (c Counts) errors() int  { return c.Failed + c.TimedOut + c.Broken + c.Unsent }
func (c Counts) total() int   { return c.Succeeded + c.refused() + c.errors() }

// Stage is the purpose of a step.
type Stage string

const (
	ramp   Stage = "ramp"
	refine Stage = "refine"
	warmUp Stage = "warm-up"
	trial  Stage = "trial"
)

// stepSpec is a step to be played. It is measured from settle to its end.
type stepSpec struct {
	stage          Stage
	rate, ratio    float64
	settle, window time.Duration
}

func (p stepSpec) length() time.Duration { return p.settle + p.window }

func (p stepSpec) count() int { return min(int(math.Ceil(p.rate*p.length().Seconds())), mostRequests) }

func dueAt(i int, rate float64) time.Duration { return seconds(float64(i) / rate) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Step is what one rate did. Rates are in requests a second.
type Step struct {
	Stage   Stage   `json:"stage"`
	Ratio   float64 `json:"ratio,omitempty"`
	Offered float64 `json:"offered_qps"`
	Seconds float64 `json:"seconds"`
	Counts
	// Detail is the commonest way in which requests did not succeed.
	Detail string `json:"detail,omitempty"`

	// The rest leaves out the step's start. Throughput counts successes, and
	// Goodput those that came on time. P50 and P99 are of successes and timeouts, if any.
	Throughput float64 `json:"throughput_qps"`
	Goodput    float64 `json:"goodput_qps"`
	P50        Millis  `json:"p50_ms"`
	P99        Millis  `json:"p99_ms"`
	LagP90     float64 `json:"generator_lag_p90_ms"`
	KeptUp     bool    `json:"kept_up"`
	// Limit is what held back a step that did not keep up.
	Limit Limit `json:"limit,omitempty"`

	// quotaRate is the lowest of its samples', or 0.
	quotaRate float64
	window    float64
	latencies []time.Duration
}

func (s Step) searches() bool { return s.Stage == ramp || s.Stage == refine }

func (s Step) mayLinger() bool { return !s.KeptUp && s.Succeeded < s.total() || s.TimedOut > 0 }

// completed is the number of successes behind Throughput.
func (s Step) completed() float64 { return s.Throughput * s.window }

func measure(p stepSpec, samples []sample, idle baseline, maxDelay time.Duration) Step {
	end := dueAt(len(samples), p.rate)
	settle := min(p.settle, end/2)
	s := Step{
		Stage: p.stage, Ratio: p.ratio, Offered: p.rate, Seconds: end.Seconds(),
		Detail: commonestFailure(samples), window: (end - settle).Seconds(),
	}
	var latencies, lags []time.Duration
	var ended float64
	var inWindow Counts
	for i, r := range samples {
		due, ok := dueAt(i, p.rate), r.outcome == succeeded
		s.add(r.outcome)
		s.quotaRate = lowerRate(s.quotaRate, r.quotaRate)
		if ok && i%(1+len(samples)/keptLatencies) == 0 {
			s.latencies = append(s.latencies, r.latency)
		}
		if ends := due + r.latency; ok && ends >= settle && ends < end {
			ended++
			if r.latency <= idle.p99+maxDelay {
				s.Goodput += 1 / s.window
			}
		}
		if due < settle {
			continue
		}
		inWindow.add(r.outcome)
		lags = append(lags, r.lag)
		if ok || r.outcome == timedOut {
			latencies = append(latencies, r.latency)
		}
	}
	slices.Sort(latencies)
	slices.Sort(lags)
	lag := quantile(lags, 0.9)
	s.P50, s.P99, s.LagP90 = millis(quantile(latencies, 0.5)), millis(quantile(latencies, 0.99)), float64(millis(lag))

	offered := p.rate * s.window
	shortfall := offered*idle.successShare() - ended
	s.Throughput, s.window = busyThroughput(p.rate, samples, settle, idle)
	// A step of few requests can fall short by chance, unless its median latency shows a queue.
	byChance := shortfall <= idle.chanceShortfall(p.rate, offered) && quantile(latencies, 0.5) <= max(idle.tail, 5*idle.mean/2)+maxDelay
	// Errors are no sign of overload while more load still brings far more successes.
	stillGrows := p.stage == ramp && float64(inWindow.Failed+inWindow.Broken) > shortfall/2 && s.Throughput >= growth*idle.bestThroughput
	// A ramp step is too short for slow calls to settle, which is no overload while none waits.
	noneWaits := p.stage == ramp && float64(inWindow.Succeeded) >= (idle.successShare()-shortfallShare)*offered && s.P50 <= 1.25*millis(idle.median)
	s.KeptUp = s.Succeeded > 0 && (shortfall <= shortfallShare*offered || byChance || stillGrows || noneWaits)
	switch {
	case s.KeptUp:
	case float64(inWindow.OverQuota) > shortfall/2:
		s.Limit = LimitQuota
	case s.Unsent > 0, lag >= noticeableLag && float64(lag) >= lagShare*float64(quantile(latencies, 0.9)-idle.median):
		s.Limit = LimitGenerator
	default:
		s.Limit = LimitTarget
	}
	return s
}

// busyThroughput returns the rate of successes from settle until the step's backlog is
// worked off, and that time in seconds. To stop at the last request would miss the
// work already done on calls that share a CPU.
func busyThroughput(rate float64, samples []sample, settle time.Duration, idle baseline) (throughput, window float64) {
	var ends []time.Duration
	for i, r := range samples {
		if end := dueAt(i, rate) + r.latency; r.outcome == succeeded && end >= settle {
			ends = append(ends, end)
		}
	}
	slices.Sort(ends)
	until := dueAt(len(samples), rate)
	count, _ := slices.BinarySearch(ends, until)
	// By Little's law, so many are in flight with no backlog.
	usual := int(math.Ceil(rate * idle.mean.Seconds()))
	for ; count < len(ends)-usual && ends[count]-until <= dueAt(silentGaps, rate); count++ {
		until = ends[count]
	}
	window = (until - settle).Seconds()
	return float64(count) / window, window
}

// lowerRate takes 0 for no rate.
func lowerRate(a, b float64) float64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

func commonestFailure(samples []sample) (commonest string) {
	counts := map[string]int{}
	for _, s := range samples {
		if s.outcome != succeeded {
			counts[s.detail]++
		}
	}
	for _, detail := range slices.Sorted(maps.Keys(counts)) {
		if counts[detail] > counts[commonest] {
			commonest = detail
		}
	}
	return commonest
}

func quantile(sorted []time.Duration, q float64) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(q*float64(len(sorted)))]
}
