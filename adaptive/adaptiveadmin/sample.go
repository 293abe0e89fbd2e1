package adaptiveadmin

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// mostRulesInSample bounds the history of a large policy.
const mostRulesInSample = 32

// sample is one second of a Limiter. What is not known is NaN.
type sample struct {
	at time.Time
	traffic
	byPriority [priorities]share
	// rules has those that most often had no room.
	rules []ruleRefusals
	// loop is the process's own, and loops the sum of all that are in use.
	loop       adaptive.LoopStatus
	loops      loopSum
	bottleneck bottleneck
	// overloading names the routes that cause shedding.
	overloading []string
	// The latencies are in seconds.
	median, p99, waitP99    float64
	cpu, memory, goroutines float64
}

// layer is what refuses a call.
type layer int

const (
	byRule layer = iota
	byOverload
	byBreaker
	layers
)

// traffic is in calls a second.
type traffic struct {
	offered, admitted, succeeded, failed, ignored float64
	// The observed calls would have been refused but for observe mode, and are admitted too.
	refused, observed byLayer
	// degraded is the part of the refused calls that was to get a fallback.
	degraded float64
}

type byLayer [layers]float64

func (b byLayer) sum() float64 { return b[byRule] + b[byOverload] + b[byBreaker] }

// stopped is the calls that a layer refused or would have.
func (t *traffic) stopped(by layer) float64 { return t.refused[by] + t.observed[by] }

func meanTraffic(samples []sample) (t traffic) {
	n := float64(len(samples))
	for _, s := range samples {
		t.offered += s.offered / n
		t.admitted += s.admitted / n
		t.succeeded += s.succeeded / n
		t.failed += s.failed / n
		t.ignored += s.ignored / n
		t.degraded += s.degraded / n
		for by := range layers {
			t.refused[by] += s.refused[by] / n
			t.observed[by] += s.observed[by] / n
		}
	}
	return t
}

const priorities = int(adaptive.Critical-adaptive.Low) + 1

// share is how many calls were offered, and how many of those were refused or would have been.
type share struct{ offered, refused float64 }

// ruleRefusals counts the calls for which a rule had no room.
type ruleRefusals struct {
	name              string
	refused, shadowed float64
}

// loopSum adds up the control loops, and so covers the same calls as traffic.
type loopSum struct {
	count, enforcing, inFlight int
	best, threshold, rate      float64
}

// bottleneck is the control loop that holds calls back most.
type bottleneck struct {
	// name is empty for the process's own.
	name string
	adaptive.LoopStatus
}

func newSample(before, after *adaptive.Status, at time.Time, elapsed time.Duration) sample {
	rate := func(before, after uint64) float64 { return rise(before, after) / elapsed.Seconds() }
	was, is := before.Calls, after.Calls
	s := sample{
		at: at,
		traffic: traffic{
			admitted: rate(was.Admitted, is.Admitted), succeeded: rate(was.Succeeded, is.Succeeded),
			failed: rate(was.Failed, is.Failed), ignored: rate(was.Ignored, is.Ignored),
		},
		rules:       refusalsBetween(before.Rules, after.Rules),
		overloading: routesWhere(after, func(r *adaptive.RouteStatus) bool { return r.Overloading }),
		loop:        after.LoopStatus, loops: sumLoops(after),
		median: quantile(&before.Latency, &after.Latency, 0.5), p99: quantile(&before.Latency, &after.Latency, 0.99),
		waitP99: quantile(&before.SlotWait, &after.SlotWait, 0.99),
		cpu:     valueOf(after.CPU), memory: valueOf(after.Memory), goroutines: valueOf(after.Goroutines),
	}
	for i, d := range after.Decisions {
		s.addDecisions(d, rate(before.Decisions[i].Count, d.Count))
	}
	return s
}

// addDecisions counts each call once: one that was only observed is also among those allowed.
func (s *sample) addDecisions(kind adaptive.DecisionCount, rate float64) {
	priority, by := &s.byPriority[kind.Priority-adaptive.Low], slices.Index([]string{byRule: "rule", byOverload: "overload", byBreaker: "breaker"}, kind.Reason)
	if kind.Result != "observe" {
		s.offered += rate
		priority.offered += rate
	}
	if kind.Result != "allow" {
		priority.refused += rate
	}
	switch kind.Result {
	case "observe":
		s.observed[by] += rate
	case "degrade":
		s.degraded += rate
		s.refused[by] += rate
	case "refuse":
		s.refused[by] += rate
	}
}

func refusalsBetween(before, after []adaptive.RuleStatus) []ruleRefusals {
	earlier := map[string]adaptive.RuleStatus{}
	for _, r := range before {
		if r.Refused+r.Degraded+r.Shadowed > 0 {
			earlier[r.Name] = r
		}
	}
	var rules []ruleRefusals
	for _, r := range after {
		was := earlier[r.Name]
		if next := (ruleRefusals{r.Name, rise(was.Refused+was.Degraded, r.Refused+r.Degraded), rise(was.Shadowed, r.Shadowed)}); next.refused+next.shadowed > 0 {
			rules = append(rules, next)
		}
	}
	slices.SortFunc(rules, moreRefusals)
	return slices.Clone(rules[:min(len(rules), mostRulesInSample)])
}

// refusalsIn adds up the samples' rules, and puts first the one that refused most calls.
func refusalsIn(samples []sample) []ruleRefusals {
	sums := map[string]ruleRefusals{}
	for _, s := range samples {
		for _, r := range s.rules {
			sums[r.name] = ruleRefusals{r.name, sums[r.name].refused + r.refused, sums[r.name].shadowed + r.shadowed}
		}
	}
	return slices.SortedFunc(maps.Values(sums), moreRefusals)
}

func moreRefusals(a, b ruleRefusals) int {
	return cmp.Or(cmp.Compare(b.refused, a.refused), cmp.Compare(b.shadowed, a.shadowed), cmp.Compare(a.name, b.name))
}

// sumLoops leaves out the isolated resources that have no traffic, whose thresholds would only be floors.
func sumLoops(s *adaptive.Status) (sum loopSum) {
	add := func(loop adaptive.LoopStatus) {
		sum.count++
		if loop.Enforcing {
			sum.enforcing++
		}
		sum.inFlight += loop.InFlight
		sum.best += loop.MaxSuccessQPS
		sum.threshold += loop.Threshold
		sum.rate += loop.Rate
	}
	add(s.LoopStatus)
	for _, p := range s.Isolated {
		if p.MaxSuccessQPS > 0 || p.InFlight > 0 {
			add(p.LoopStatus)
		}
	}
	return sum
}

// bottleneckOf returns the loop that shed most or, if none did, one that has a cause to.
func bottleneckOf(s *adaptive.Status, rates map[poolName]poolRates, shedInAll float64) bottleneck {
	worst, most := bottleneck{LoopStatus: s.LoopStatus}, shedInAll
	for _, r := range rates {
		most = max(0, most-r.shed)
	}
	for _, p := range s.Isolated {
		if shed := rates[poolName{p.Name, p.Outgoing}].shed; shed > most || most == 0 && worst.Cause == "" && p.Cause != "" {
			worst, most = bottleneck{p.Name, p.LoopStatus}, shed
		}
	}
	return worst
}

// rise is 0 for a count that has started again.
func rise(before, after uint64) float64 { return float64(after - min(before, after)) }

func valueOf(v signals.Value) float64 {
	if !v.Known {
		return math.NaN()
	}
	return v.Value
}

// quantile is that of the durations added between two readings. It takes them to
// lie evenly within a bucket, and those past the last bound to lie on it.
func quantile(before, after *adaptive.Histogram, q float64) float64 {
	var target float64
	for i := range after.Counts {
		target += q * rise(before.Counts[i], after.Counts[i])
	}
	if target == 0 {
		return math.NaN()
	}
	var lower float64
	for i, bound := range adaptive.HistogramBounds() {
		count := rise(before.Counts[i], after.Counts[i])
		if target <= count {
			return lower + (bound.Seconds()-lower)*target/count
		}
		target, lower = target-count, bound.Seconds()
	}
	return lower
}
