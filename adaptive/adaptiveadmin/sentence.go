package adaptiveadmin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/chart"
)

const (
	// recentSamples are averaged for the figures in words, so that they can be read.
	recentSamples = 3
	// From this share of failures, admitting every call is not called healthy.
	worryingFailures = 0.05
)

// state is the present in one sentence: Headline, a colon, and Detail.
type state struct {
	// Tone is a class of the stylesheet, or empty.
	Tone             string
	Headline, Detail string
}

func perSecond(rate float64) string { return chart.PerSecond.Format(rate) }

// percent rounds nothing to 0% or 100%.
func percent(part, whole float64) string {
	switch share := 100 * part / max(whole, part); {
	case part == 0:
		return "0%"
	case share < 1:
		return "under 1%"
	case share > 99 && share < 100:
		return "over 99%"
	default:
		return fmt.Sprintf("%.0f%%", share)
	}
}

// recent returns the mean traffic of the last seconds, and the loop's latest cause in them.
func (r *record) recent() (t traffic, cause string) {
	samples := r.samples[max(0, len(r.samples)-recentSamples):]
	n := float64(len(samples))
	for _, s := range samples {
		t = traffic{
			t.offered + s.offered/n, t.admitted + s.admitted/n, t.succeeded + s.succeeded/n, t.failed + s.failed/n,
			t.limited + s.limited/n, t.shed + s.shed/n, t.cutOff + s.cutOff/n,
		}
		cause = cmp.Or(s.loop.Cause, cause)
	}
	return t, cmp.Or(r.status.Cause, cause)
}

// state names the gravest thing that turns calls away, if anything does.
func (r *record) state() state {
	t, cause := r.recent()
	s := r.status
	turning := func(tone, doing, wouldDo string, rate float64, detail string) state {
		share := " " + percent(rate, t.offered) + " of calls"
		if s.Mode == adaptive.Observe {
			return state{"warn", "Only observing, but would " + wouldDo + share, detail}
		}
		return state{tone, doing + share, detail}
	}
	besides := func(layer string, rate float64) string {
		if rate == 0 {
			return ""
		}
		return "; " + layer + " stop " + percent(rate, t.offered) + " more"
	}
	switch {
	case len(r.samples) == 0:
		return state{"", "Starting", "the first figures come in a second"}
	case t.shed > 0:
		return turning("warn", "Shedding", "shed", t.shed, r.whyShedding(t, cause)+besides("breakers", t.cutOff)+besides("rules", t.limited))
	case t.cutOff > 0:
		return turning("bad", "Cutting off", "cut off", t.cutOff, r.whyCuttingOff()+besides("rules", t.limited))
	case t.limited > 0:
		return turning("", "Limiting", "limit", t.limited, r.whyLimiting())
	case t.offered == 0:
		return state{"", "Idle", "no calls are arriving"}
	case t.failed > worryingFailures*(t.failed+t.succeeded):
		return state{"bad", "Admitting every call", percent(t.failed, t.failed+t.succeeded) + " of them fail"}
	case s.Cause == "strict":
		return state{"good", "Admitting every call", "traffic is within strict mode's limit of " + perSecond(s.Rate)}
	case s.Cause != "":
		return state{"warn", "On guard, with nothing to shed yet", r.explain(s.Cause, s.LoopStatus)}
	}
	return state{"good", "Admitting every call", "there is no sign of overload at " + perSecond(t.offered)}
}

func (r *record) whyShedding(t traffic, cause string) string {
	var worst adaptive.PoolStatus
	most, ofMain := 0.0, t.shed
	for _, p := range r.status.Isolated {
		shed := r.pools[poolName{p.Name, p.Outgoing}].shed
		if ofMain -= shed; shed > most {
			worst, most = p, shed
		}
	}
	switch {
	case most > 0 && (most > ofMain || !r.status.Shedding):
		return "at “" + worst.Name + "”, " + r.explain(worst.Cause, worst.LoopStatus)
	case cause == "queueing" && len(r.status.Isolated) == 0: // else the rates are not this loop's alone
		return fmt.Sprintf("they queue up, as %s are bound for a service that completes %s", perSecond(t.offered-t.limited-t.cutOff), perSecond(t.succeeded+t.failed))
	}
	return r.explain(cause, r.status.LoopStatus)
}

func (r *record) explain(cause string, loop adaptive.LoopStatus) string {
	s := r.status
	pressure := func(name string, unit chart.Unit, value, maximum float64) string {
		return fmt.Sprintf("the brake is on for %s, now at %s against a maximum of %s", name, unit.Format(value), unit.Format(maximum))
	}
	switch cause {
	case "queueing":
		return "calls queue up in the service"
	case "stalled":
		return "calls go in and hardly any come back"
	case "cpu":
		return pressure("CPU", chart.Fraction, valueOf(s.CPU), s.MaxCPU)
	case "memory":
		return pressure("memory", chart.Fraction, max(valueOf(s.Memory), s.MemoryAhead.Value), s.MaxMemory)
	case "goroutines":
		return pressure("goroutines", chart.Number, valueOf(s.Goroutines), s.MaxGoroutines)
	case "strict":
		return fmt.Sprintf("strict mode allows %s, and %d at once", perSecond(loop.Rate), loop.ConcurrencyLimit)
	}
	return "they found no room, though the service as a whole shows no overload now"
}

func (r *record) whyCuttingOff() string {
	switch open := r.status.Breakers; len(open) {
	case 0:
		return "a breaker was open a moment ago"
	case 1:
		return "“" + open[0].Resource + "” keeps failing, so its breaker is open"
	default:
		return fmt.Sprintf("%d resources keep failing, so their breakers are open", len(open))
	}
}

func (r *record) whyLimiting() string {
	rules := slices.DeleteFunc(r.rulesByRefusals(), func(name string) bool { return r.refusals[name].turnedAway < 0.5 })
	switch len(rules) {
	case 0:
		return "they are over a rule's quota"
	case 1:
		return "they are over the quota of the rule “" + rules[0] + "”"
	default:
		return "they are over the quotas of rules, chiefly “" + rules[0] + "”"
	}
}
