package loadtest

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// overshoot keeps a target busy throughout a step, with a queue that soon drains.
	overshoot = 1.2
	justAbove = 1.08
	// mildOverload is the most by which a step's rate may exceed its throughput
	// for that to be taken as the capacity. Under more, most services do less.
	mildOverload = 1.5
	// The search ends at a standard error of wantedError, or a bracket of wantedBracket.
	wantedError   = 0.025
	wantedBracket = 1.05
	// It also ends after searchTime, or searchTails times the slow calls' latency.
	searchTime  = 52 * time.Second
	searchTails = 40
	lowestRate  = 0.5
	fewRequests = 50
	// luck is the most by which a sustained rate is believed to exceed what it proves.
	luck = 1.15
	// A target collapses if overload leaves it less than this share of its capacity.
	collapseShare = 0.85
)

// search finds the highest rate of successes that a target sustains.
//
// It multiplies the rate until the target falls behind. A target that then holds
// its throughput, as a queue or a limiter does, shows its capacity directly, and
// is kept just overloaded until the figure is steady. One whose throughput
// collapses is bisected.
type search struct {
	maxRate float64
	probes  []sample
	steps   []Step
}

func newSearch(probes []sample, maxRate float64) search {
	return search{maxRate: maxRate, probes: probes}
}

func (s *search) answers() bool {
	return slices.ContainsFunc(s.probes, func(p sample) bool { return p.fate == succeeded })
}

func (s *search) add(step Step) { s.steps = append(s.steps, step) }

// idle takes latency from the steps under a third of the highest rate sustained.
func (s *search) idle() baseline {
	var latencies []time.Duration
	var counts Counts
	for _, p := range s.probes {
		if counts.add(p.fate); p.fate == succeeded {
			latencies = append(latencies, p.latency)
		}
	}
	failed, sent := counts.errors(), counts.total()
	low := s.highestSustained()
	for i, step := range s.steps {
		if step.Offered <= low/3 || i == 0 && step.KeptUp {
			latencies = append(latencies, step.latencies...)
		}
		// Errors that come at any rate are not a sign of overload.
		if step.Offered <= low/2 || i == 0 && step.Succeeded > 0 {
			failed, sent = failed+step.Failed+step.Broken, sent+step.total()
		}
	}
	b := newBaseline(latencies, failed, sent)
	for _, step := range s.steps {
		b.bestThroughput = max(b.bestThroughput, step.Throughput)
	}
	return b
}

func (s *search) highestSustained() (rate float64) {
	for _, step := range s.steps {
		if step.KeptUp {
			rate = max(rate, step.Offered)
		}
	}
	return rate
}

// knowledge is what the steps so far show.
type knowledge struct {
	// low is the highest rate that was sustained, best the highest throughput of
	// such a step, and proven what is left of that once chance is taken off.
	low, best, proven float64
	// over holds the steps above low, lowest first. One that fell behind below low met a passing
	// hitch, and one of few requests is forgotten once a later step keeps up.
	over []Step
	// plateau is the throughput under overload, with a relative standard error.
	// It rests on a number of mild steps, and of completed requests.
	plateau, plateauError, completed float64
	mild                             int
}

func (s *search) know(idle baseline) knowledge {
	var k knowledge
	for _, step := range s.steps {
		if step.KeptUp {
			proven := min(step.Throughput, step.Offered)
			// A step that had a queue, or few requests, may have kept up by luck.
			if step.completed() < fewRequests/3.0 || step.P50 > 1.25*millis(idle.median) {
				proven *= 1 - 2*idle.relativeError(step.completed())
			}
			k.low = max(k.low, min(step.Offered, luck*proven/idle.successShare()))
			k.best, k.proven = max(k.best, step.Throughput), max(k.proven, proven)
		}
	}
	for _, step := range s.steps {
		if step.KeptUp {
			k.over = filter(k.over, func(earlier Step) bool { return earlier.Offered*earlier.window >= fewRequests })
		} else if step.Offered >= k.low {
			k.over = append(k.over, step)
		}
	}
	slices.SortFunc(k.over, func(a, b Step) int { return cmp.Compare(a.Offered, b.Offered) })
	if len(k.over) == 0 {
		return k
	}
	demand := func(step Step) float64 { return step.Offered * idle.successShare() }
	mild := filter(k.over, func(step Step) bool { return demand(step) <= mildOverload*step.Throughput })
	if len(mild) == 0 {
		k.plateau, k.plateauError, k.completed = k.over[0].Throughput, mildOverload-1, k.over[0].completed()
		return k
	}
	// Choosing steps by their own result would favour the unlucky, so choose again by their rate.
	rough, _, _ := pooled(mild, idle)
	if busy := filter(s.steps, func(step Step) bool {
		return demand(step) >= 1.05*rough && demand(step) <= mildOverload*rough
	}); len(busy) > 0 {
		mild = busy
	}
	k.plateau, k.plateauError, k.completed = pooled(mild, idle)
	k.mild = len(mild)
	return k
}

func (k knowledge) collapses() bool { return k.plateau <= k.proven }

func filter(steps []Step, keep func(Step) bool) []Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return !keep(s) })
}

// pooled returns the steps' throughput and its relative standard error: what
// their size allows, or more if they disagree.
func pooled(steps []Step, idle baseline) (throughput, relativeError, completed float64) {
	var window, scatter float64
	for _, step := range steps {
		completed, window = completed+step.completed(), window+step.window
	}
	throughput = completed / window
	for _, step := range steps {
		scatter += step.window / window * square(step.Throughput-throughput)
	}
	disagreement := math.Sqrt(scatter/float64(max(1, len(steps)-1))) / max(throughput, lowestRate)
	return throughput, max(idle.relativeError(completed), disagreement), completed
}

// next returns the step to play once spent has gone by, if there is need of one.
func (s *search) next(spent time.Duration) (plan, bool) {
	idle := s.idle()
	k := s.know(idle)
	if len(k.over) == 0 {
		if reached := s.highestSustained(); reached < s.maxRate {
			return s.rampStep(reached, idle), true
		}
		// A short step that fell short at the cap may have been excused as chance.
		p, more := s.refineStep(s.maxRate, idle, spent)
		last := s.steps[len(s.steps)-1]
		return p, more && last.Stage == ramp && last.Throughput < (1-shortfallShare)*s.maxRate
	}
	high := k.over[0]
	// Too low a rate shows nothing, so a doubtful plateau is overshot by more.
	doubt := min(idle.relativeError(k.completed), overshoot-1)
	rate := (overshoot + doubt) * max(k.plateau, k.proven) / idle.successShare()
	switch {
	case high.Limit == LimitQuota && strings.HasPrefix(high.Detail, rulePrefix):
		// More load would only spend the quota.
		return plan{}, false
	case !k.collapses(), high.Offered*high.window < fewRequests:
		if k.mild < 2 || k.plateauError > wantedError {
			break
		}
		// A target that shares its CPU among all requests finishes fewer under any
		// overload, which only a step just above the plateau tells from a queue.
		rate = justAbove * k.plateau / idle.successShare()
		if slices.ContainsFunc(s.steps, func(step Step) bool { return math.Abs(step.Offered/rate-1) <= shortfallShare }) {
			return plan{}, false
		}
	case high.Offered > wantedBracket*k.low:
		rate = math.Sqrt(max(k.low, high.Offered/16) * high.Offered)
	case len(k.over) == 1:
		// A single step may have met a hitch.
		rate = justAbove * high.Offered
	default:
		return plan{}, false
	}
	return s.refineStep(rate, idle, spent)
}

// refineStep reports whether there is time for the step.
func (s *search) refineStep(rate float64, idle baseline, spent time.Duration) (plan, bool) {
	p := plan{stage: refine, rate: min(max(rate, lowestRate), s.maxRate), settle: max(500*time.Millisecond, 3*idle.tail/2)}
	shortest := max(2*time.Second, 3*idle.tail)
	// Two such steps give the wanted error.
	p.window = seconds(min(0.75*square(idle.variation/wantedError)/p.rate, 10))
	// The queue that a step builds takes a share of its length to drain.
	left := time.Duration(float64(max(searchTime, searchTails*idle.tail)-spent)/overshoot) - p.settle
	p.window = min(max(p.window, shortest), left)
	return p, p.window >= shortest
}

func (s *search) rampStep(low float64, idle baseline) plan {
	p := plan{stage: ramp, settle: max(250*time.Millisecond, idle.tail), window: max(750*time.Millisecond, 3*idle.tail/2)}
	switch last := len(s.steps) - 1; {
	case last < 0:
		// Half of what one worker could do, within reason.
		p.rate = min(max(0.5/idle.mean.Seconds(), 2), 20)
	case s.steps[last].Stage == refine:
		p.rate = mildOverload * low
	case idle.tail > 300*time.Millisecond && low*idle.mean.Seconds() >= 2:
		// Steps of slow work take long, so there must be fewer.
		p.rate = 3 * low
	default:
		p.rate = 2 * low
	}
	p.rate = min(p.rate, s.maxRate)
	p.window = max(p.window, seconds(min(10/p.rate, 2)))
	return p
}

func (s *search) finding() Finding {
	if !s.answers() {
		f := Finding{Limit: LimitErrors, Detail: commonestFailure(s.probes)}
		if !slices.ContainsFunc(s.probes, func(p sample) bool { return p.fate != overQuota }) {
			f.Limit = LimitQuota
		}
		return f
	}
	idle := s.idle()
	k := s.know(idle)
	f := Finding{
		NoLoad: millis(idle.median), NoLoadP99: millis(idle.p99), ErrorShare: 1 - idle.successShare(),
		Redirects: slices.ContainsFunc(s.probes, func(p sample) bool { return p.detail == redirected }),
	}
	if len(k.over) == 0 {
		f.Limit, f.Capacity = LimitUnfinished, k.low*idle.successShare()
		if s.highestSustained() >= s.maxRate {
			f.Limit = LimitRateCap
		}
		return f
	}
	f.Capacity, f.Margin = k.plateau, 2*k.plateauError
	if k.collapses() {
		f.Capacity = min(k.best, k.low*idle.successShare())
		f.Margin = max(k.over[0].Offered*idle.successShare()-f.Capacity, f.Capacity-k.proven) / max(f.Capacity, lowestRate)
	}
	f.Collapses = slices.ContainsFunc(k.over, func(step Step) bool {
		return step.Throughput < f.Capacity*(collapseShare-3*idle.relativeError(f.Capacity*step.window)) && step.refused() == 0
	})
	f.Limit, f.Detail = LimitTarget, k.over[0].Detail
	for _, limit := range []Limit{LimitGenerator, LimitQuota} {
		if held := filter(k.over, func(step Step) bool { return step.Limit == limit }); 2*len(held) > len(k.over) {
			f.Limit, f.Detail = limit, held[0].Detail
		}
	}
	return f
}
