package loadtest

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	// overshoot times the capacity keeps a target busy throughout a step, with a queue that soon drains.
	overshoot = 1.2
	justAbove = 1.08
	// mildOverload is the most by which a step's rate may exceed its throughput
	// for that to be taken as the capacity. Under more, most services do less.
	mildOverload = 1.75
	// The search ends at a relative standard error of wantedError, or when bisection
	// has brought its two bounds within the factor wantedBracket.
	wantedError   = 0.025
	wantedBracket = 1.05
	// It also ends after searchTime. While the error is over roughError, it goes on
	// to searchTails times the slow calls' latency.
	searchTime  = 55 * time.Second
	roughError  = 0.1
	searchTails = 40
	// longestWindow keeps a step's backlog well short of the timeout.
	longestWindow = 5 * time.Second
	// Where calls take longer than slowWork, the ramp quadruples the rate, to need fewer steps.
	slowWork    = 600 * time.Millisecond
	lowestRate  = 0.5
	fewRequests = 50
	// A short step can keep up by chance, so its rate counts for at most maxOverProven
	// times the lower confidence bound of its throughput.
	maxOverProven = 1.15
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
	return slices.ContainsFunc(s.probes, func(p sample) bool { return p.outcome == succeeded })
}

func (s *search) add(step Step) { s.steps = append(s.steps, step) }

// idle returns the no-load baseline, from the probes and the steps under a third of the highest rate sustained.
func (s *search) idle() baseline {
	var latencies []time.Duration
	var counts Counts
	for _, p := range s.probes {
		if counts.add(p.outcome); p.outcome == succeeded {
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

// estimate is what the steps so far show of the capacity.
type estimate struct {
	// low is the highest rate that was sustained, best the highest throughput of
	// such a step, and proven the highest such throughput less two standard errors.
	low, best, proven float64
	// over holds the steps above low that fell behind, lowest first. One that fell behind below low
	// is taken for a brief stall, and one of few requests is dropped once a later step keeps up.
	over []Step
	// plateau is the throughput under overload, with a relative standard error. mild counts
	// the mildly overloaded steps that it was measured on.
	plateau, plateauError float64
	mild                  int
	// collapses says that overload leaves the target well short of what was proven.
	collapses bool
}

func (s *search) estimate(idle baseline) estimate {
	var e estimate
	for _, step := range s.steps {
		if step.KeptUp {
			proven := min(step.Throughput, step.Offered) * (1 - 2*idle.relativeError(step.completed()))
			e.low = max(e.low, min(step.Offered, maxOverProven*proven/idle.successShare()))
			e.best, e.proven = max(e.best, step.Throughput), max(e.proven, proven)
		}
	}
	for _, step := range s.steps {
		if step.KeptUp {
			e.over = filter(e.over, func(earlier Step) bool { return earlier.Offered*earlier.window >= fewRequests })
		} else if step.Offered >= e.low {
			e.over = append(e.over, step)
		}
	}
	slices.SortFunc(e.over, func(a, b Step) int { return cmp.Compare(a.Offered, b.Offered) })
	if len(e.over) == 0 {
		return e
	}
	demand := func(step Step) float64 { return step.Offered * idle.successShare() }
	mild := filter(e.over, func(step Step) bool { return demand(step) <= mildOverload*step.Throughput })
	if len(mild) > 0 {
		e.plateau, e.plateauError = pooled(mild, idle)
	} else {
		e.plateau, e.plateauError = e.over[0].Throughput, mildOverload-1
	}
	// Using only steps that fell behind would bias the plateau low, so select again by offered rate.
	if busy := filter(s.steps, func(step Step) bool {
		return demand(step) >= 1.05*e.plateau && demand(step) <= mildOverload*e.plateau
	}); len(busy) > 0 {
		mild = busy
		e.plateau, e.plateauError = pooled(mild, idle)
	}
	e.mild = len(filter(mild, func(step Step) bool { return !step.KeptUp }))
	e.collapses = e.plateau <= (1-shortfallShare)*e.proven || slices.ContainsFunc(e.over, func(step Step) bool {
		return step.Succeeded == step.total() && step.collapsed(e.proven, idle)
	})
	return e
}

// collapsed reports whether the step did far less than capacity, and not by chance or by refusing.
func (s Step) collapsed(capacity float64, idle baseline) bool {
	return s.Throughput < capacity*(collapseShare-3*idle.relativeError(capacity*s.window)) && s.refused() == 0
}

func filter(steps []Step, keep func(Step) bool) []Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return !keep(s) })
}

// pooled returns the steps' throughput and its relative standard error: what
// their size allows, or more if they disagree.
func pooled(steps []Step, idle baseline) (throughput, relativeError float64) {
	var completed, window, scatter float64
	for _, step := range steps {
		completed, window = completed+step.completed(), window+step.window
	}
	throughput = completed / window
	for _, step := range steps {
		scatter += step.window / window * square(step.Throughput-throughput)
	}
	disagreement := math.Sqrt(scatter/float64(max(1, len(steps)-1))) / max(throughput, lowestRate)
	return throughput, max(idle.relativeError(completed), disagreement)
}

// next returns the step to play once spent has gone by, if there is need of one.
func (s *search) next(spent time.Duration) (stepSpec, bool) {
	idle := s.idle()
	e := s.estimate(idle)
	if len(e.over) == 0 {
		if reached := s.highestSustained(); reached < s.maxRate {
			return s.rampStep(reached, idle), true
		}
		// A short ramp step at maxRate may have fallen short and still counted as keeping up. A longer one settles it.
		p, more := s.refineStep(s.maxRate, idle, spent)
		last := s.steps[len(s.steps)-1]
		return p, more && last.Stage == ramp && last.Throughput < (1-shortfallShare)*s.maxRate
	}
	high := e.over[0]
	rate := overshoot * max(e.plateau, e.proven) / idle.successShare()
	switch {
	case high.Limit == LimitQuota && strings.HasPrefix(high.Detail, rulePrefix):
		// More load would only spend the quota.
		return stepSpec{}, false
	case !e.collapses, high.Offered*high.window < fewRequests:
		if e.mild >= 2 && e.plateauError <= wantedError {
			return stepSpec{}, false
		}
	case high.Offered > wantedBracket*e.low:
		rate = math.Sqrt(max(e.low, high.Offered/16) * high.Offered)
	case len(e.over) == 1:
		// A single step may have met a brief stall, so confirm it.
		rate = justAbove * high.Offered
	default:
		return stepSpec{}, false
	}
	p, inTime := s.refineStep(rate, idle, spent)
	rough := len(e.over) == 1 || e.plateauError > roughError
	return p, inTime || rough && spent < searchTails*idle.tail
}

// refineStep returns a step at rate, and whether it will end within searchTime.
func (s *search) refineStep(rate float64, idle baseline, spent time.Duration) (stepSpec, bool) {
	p := stepSpec{stage: refine, rate: min(max(rate, lowestRate), s.maxRate), settle: max(500*time.Millisecond, idle.tail, 3*idle.mean/2)}
	// Two steps of this length bring the standard error down to wantedError.
	wanted := seconds(0.75 * square(idle.variation/wantedError) / p.rate)
	// The queue that a step builds takes a share of its length to drain, and then come its slowest calls.
	left := time.Duration(float64(searchTime-spent-2*idle.tail)/overshoot) - p.settle
	shortest := max(2*time.Second, 2*idle.mean)
	p.window = max(min(wanted, longestWindow, left), shortest)
	return p, left >= shortest
}

func (s *search) rampStep(low float64, idle baseline) stepSpec {
	p := stepSpec{stage: ramp, settle: max(250*time.Millisecond, 3*idle.mean/2), window: max(750*time.Millisecond, idle.mean)}
	switch last := len(s.steps) - 1; {
	case last < 0:
		// Half of what one worker could do, within reason.
		p.rate = min(max(0.5/idle.mean.Seconds(), 2), 20)
	case s.steps[last].Stage == refine:
		p.rate = 1.5 * low
	case idle.mean > slowWork && low*idle.mean.Seconds() >= 1:
		p.rate = 4 * low
	default:
		p.rate = 2 * low
	}
	p.rate = min(p.rate, s.maxRate)
	p.window = max(p.window, seconds(min(20/p.rate, 2)))
	return p
}

func (s *search) finding() Finding {
	if !s.answers() {
		f := Finding{Limit: LimitErrors, Detail: commonestFailure(s.probes)}
		if !slices.ContainsFunc(s.probes, func(p sample) bool { return p.outcome != overQuota }) {
			f.Limit = LimitQuota
		}
		return f
	}
	idle := s.idle()
	e := s.estimate(idle)
	f := Finding{
		NoLoad: millis(idle.median), NoLoadP99: millis(idle.p99), ErrorShare: 1 - idle.successShare(),
		Redirects: slices.ContainsFunc(s.probes, func(p sample) bool { return p.detail == redirected }),
	}
	if len(e.over) == 0 {
		f.Limit, f.Capacity = LimitUnfinished, e.low*idle.successShare()
		if s.highestSustained() >= s.maxRate {
			f.Limit = LimitRateCap
		}
		return f
	}
	f.Capacity, f.Margin = e.plateau, 2*e.plateauError
	if e.collapses {
		f.Capacity = min(e.best, e.low*idle.successShare())
		f.Margin = max(e.over[0].Offered*idle.successShare()-f.Capacity, f.Capacity-e.proven) / max(f.Capacity, lowestRate)
	}
	f.Collapses = slices.ContainsFunc(e.over, func(step Step) bool { return step.collapsed(f.Capacity, idle) })
	f.Limit, f.Detail = LimitTarget, e.over[0].Detail
	for _, limit := range []Limit{LimitGenerator, LimitQuota} {
		if held := filter(e.over, func(step Step) bool { return step.Limit == limit }); 2*len(held) > len(e.over) {
			f.Limit, f.Detail = limit, held[0].Detail
			if limit == LimitQuota && held[0].quotaRate > 0 {
				// A step measures what the quota had saved up, and not the rate at which it refills.
				f.Capacity, f.Margin, f.Collapses = held[0].quotaRate, 0, false
			}
		}
	}
	return f
}
