package adaptiveadmin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/chart"
)

const (
	// recentSamples are averaged for the summary, so that its figures are steady enough to read.
	recentSamples = 3
	// From this share of failures, admitting every call is not called healthy.
	worryingFailures = 0.05
	// longestName keeps a caller's long path from burying the summary.
	longestName = 60
)

// state is the summary at the top of the page: Headline, a colon, and Detail.
type state struct {
	// Tone is a class of the stylesheet, or empty.
	Tone             string
	Headline, Detail string
}

func perSecond(rate float64) string { return chart.PerSecond.Format(rate) }

// quoted keeps a name from posing as part of the summary, or reversing the rest of it.
func quoted(name string) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if !strconv.IsPrint(r) || r == '”' {
			return '\uFFFD'
		}
		return r
	}, name))
	if len(runes) > longestName {
		runes = append(runes[:longestName], '…')
	}
	return "“" + string(runes) + "”"
}

// percent never rounds to 0% or 100%.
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

func (r *record) latest() []sample { return r.samples[max(0, len(r.samples)-recentSamples):] }

// recent returns the mean traffic of the last seconds, and the loop's latest cause in them.
func (r *record) recent() (t traffic, cause string) {
	samples := r.latest()
	n := float64(len(samples))
	for _, s := range samples {
		t = traffic{
			t.offered + s.offered/n, t.admitted + s.admitted/n, t.succeeded + s.succeeded/n, t.failed + s.failed/n,
			t.limited + s.limited/n, t.shed + s.shed/n, t.breakerOpen + s.breakerOpen/n,
		}
		cause = cmp.Or(s.loop.Cause, cause)
	}
	return t, cmp.Or(r.status.Cause, cause)
}

// state names the most serious reason why calls are refused, if any are.
func (r *record) state() state {
	t, cause := r.recent()
	s := r.status
	refusing := func(tone, doing, wouldDo string, rate float64, detail string) state {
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
		return refusing("warn", "Shedding", "shed", t.shed, r.whyShedding(t, cause)+besides("breakers", t.breakerOpen)+besides("rules", t.limited))
	case t.breakerOpen > 0:
		return refusing("bad", "Refusing", "refuse", t.breakerOpen, r.whyBreakersRefuse()+besides("rules", t.limited))
	case t.limited > 0:
		return refusing("", "Limiting", "limit", t.limited, r.whyLimiting())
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

// whom names the priorities that are refused, if there are several, and the key refused most.
func (r *record) whom() string {
	if t, _ := r.recent(); t.refused() == 0 {
		return ""
	}
	var shares, parts []string
	for i := range priorities {
		var sum share
		for _, s := range r.latest() {
			sum = share{sum.offered + s.byPriority[i].offered, sum.refused + s.byPriority[i].refused}
		}
		if sum.offered > 0 {
			shares = append(shares, fmt.Sprint(adaptive.Low+adaptive.Priority(i), " ", percent(sum.refused, sum.offered)))
		}
	}
	if len(shares) > 1 {
		parts = append(parts, "By priority: "+strings.Join(shares, ", ")+".")
	}
	if keys := r.status.MostRefused; len(keys) > 0 && keys[0].Key != "" {
		parts = append(parts, "The key refused most is "+quoted(keys[0].Key)+".")
	}
	return strings.Join(parts, " ")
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
		return "at " + quoted(worst.Name) + ", " + r.explain(worst.Cause, worst.LoopStatus)
	case cause == "queueing" && len(r.status.Isolated) == 0: // else the rates are not this loop's alone
		return fmt.Sprintf("the service is overloaded, with %s coming for it and only %s completed", perSecond(t.offered-t.limited-t.breakerOpen), perSecond(t.succeeded+t.failed))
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
	return "they found no free slot, though the service as a whole shows no overload now"
}

func (r *record) whyBreakersRefuse() string {
	switch open := r.status.Breakers; len(open) {
	case 0:
		return "a breaker was open a moment ago"
	case 1:
		return quoted(open[0].Resource) + " keeps failing, so its breaker is open"
	default:
		return fmt.Sprintf("%d resources keep failing, so their breakers are open", len(open))
	}
}

func (r *record) whyLimiting() string {
	rules := slices.DeleteFunc(r.rulesByRefusals(), func(name string) bool { return r.refusals[name].refused < 0.5 })
	switch len(rules) {
	case 0:
		return "they are over a rule's quota"
	case 1:
		return "they are over the quota of the rule " + quoted(rules[0])
	default:
		return "they are over the quotas of rules, chiefly " + quoted(rules[0])
	}
}
