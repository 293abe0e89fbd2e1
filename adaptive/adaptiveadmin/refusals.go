package adaptiveadmin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/chart"
)

const (
	// Calls queue when they take this many times their no-load latency.
	queueingLatencies = 2
	// A key or a route with a smaller share of the trouble is only one of a crowd.
	notableShare = 0.1
)

// stopping words a layer's refusals. It goes by what became of the calls and not by
// the Limiter's mode, since a resource can have a mode of its own.
func (t *traffic) stopping(by layer, serious tone, detail string) finding {
	words := [layers]struct{ doing, do string }{byRule: {"Limiting", "limit"}, byOverload: {"Shedding", "shed"}, byBreaker: {"Refusing", "refuse"}}[by]
	refused, observed := percent(t.refused[by], t.offered), percent(t.observed[by], t.offered)
	f := finding{Tone: serious, Headline: words.doing + " " + refused + " of calls", Detail: detail}
	switch {
	case t.stopped(by) == 0:
		return finding{}
	case t.refused[by] == 0:
		f.Tone, f.Headline = min(serious, warn), "Only observing, but would "+words.do+" "+observed+" of calls"
	case t.observed[by] > 0:
		f.Headline += ", and would " + words.do + " " + observed + " more but for observe mode"
	}
	return f
}

func (r *record) shedding(t traffic) finding {
	// A loop may have lost its cause by the end of the second in which it shed.
	s := cmp.Or(
		latestWith(r.last(recentSamples), func(s *sample) bool { return s.stopped(byOverload) > 0 && s.bottleneck.Cause != "" }),
		latestWith(r.last(recentSamples), func(s *sample) bool { return s.stopped(byOverload) > 0 }))
	if s == nil {
		return finding{}
	}
	why, routes := r.explain(s.bottleneck), s.overloading
	switch {
	case s.bottleneck.Cause == "queueing" && s.loops.count == 1: // else the rates are not this loop's alone
		why = "the service is overloaded"
		if len(routes) > 0 {
			why += " by " + quotedList(routes)
		}
		why += fmt.Sprintf("; in all, %s arrive and %s are completed", perSecond(t.offered-t.refused[byRule]-t.refused[byBreaker]), perSecond(t.succeeded+t.failed))
	case len(routes) > 0 && !slices.Equal(routes, []string{s.bottleneck.name}):
		why += "; the load comes chiefly from " + quotedList(routes)
	}
	return t.stopping(byOverload, warn, why)
}

func (b bottleneck) where() string {
	if b.name == "" {
		return ""
	}
	return "at " + quoted(b.name) + ", "
}

func (r *record) explain(b bottleneck) string {
	s := r.status
	pressure := func(name string, unit chart.Unit, value, maximum float64) string {
		return fmt.Sprintf("the brake is on for %s, now at %s against a maximum of %s", name, unit.Format(value), unit.Format(maximum))
	}
	return b.where() + cmp.Or(map[string]string{
		"queueing":   "calls queue up in the service",
		"stalled":    "calls go in and hardly any come back",
		"cpu":        pressure("CPU", chart.Fraction, valueOf(s.CPU), s.MaxCPU),
		"memory":     pressure("memory", chart.Fraction, max(valueOf(s.Memory), s.MemoryAhead.Value), s.MaxMemory),
		"goroutines": pressure("goroutines", chart.Number, valueOf(s.Goroutines), s.MaxGoroutines),
		"strict":     fmt.Sprintf("strict mode allows %s, and %d at once", perSecond(b.Rate), b.ConcurrencyLimit),
	}[b.Cause], "they found no free slot, though the service as a whole shows no overload now")
}

// isStrained reports whether a loop's cause still holds. A loop keeps its limits,
// and their cause, for a while after the queue has gone.
func (r *record) isStrained() bool {
	switch s := r.samples[len(r.samples)-1]; s.bottleneck.Cause {
	case "", "strict":
		return false
	case "queueing":
		return s.median > queueingLatencies*s.bottleneck.NoLoadLatency
	case "stalled":
		return s.bottleneck.InFlight > 0
	default:
		return true
	}
}

func (r *record) strained(t traffic) finding {
	if t.stopped(byOverload) > 0 || !r.isStrained() {
		return finding{}
	}
	return finding{Tone: warn, Headline: "Under strain, with nothing shed", Detail: r.explain(r.samples[len(r.samples)-1].bottleneck)}
}

func (r *record) breaking(t traffic) finding {
	var forAll, forSome, why []string
	keys, serious := 0, warn
	for _, b := range r.status.Breakers {
		if b.AllKeys {
			forAll = append(forAll, b.Resource)
		} else {
			forSome, keys = append(forSome, b.Resource), keys+b.Keys
		}
	}
	if r.upstreamIsDown() {
		why = append(why, "they are held back until the upstream takes connections")
	}
	if n := len(forAll); n > 0 {
		serious = bad
		why = append(why, quotedList(forAll)+byNumber(n, " keeps failing, so its breaker is open", " keep failing, so their breakers are open"))
	}
	if len(forSome) > 0 {
		why = append(why, fmt.Sprintf("the calls of %d %s to %s keep failing, so a breaker is open for %s alone",
			keys, byNumber(keys, "key", "keys"), quotedList(forSome), byNumber(keys, "that key", "them")))
	}
	return t.stopping(byBreaker, serious, cmp.Or(strings.Join(why, "; "), "the service reports an outage, or a breaker was open a moment ago"))
}

func (r *record) limiting(t traffic) finding {
	var names []string
	for _, rule := range refusalsIn(r.last(recentSamples)) {
		if rule.refused > 0 {
			names = append(names, rule.name)
		}
	}
	why := "a rule has no room for them"
	if len(names) > 0 {
		why = byNumber(len(names), "the rule "+quotedList(names)+" has", "the rules "+quotedList(names)+" have") + " no room for them"
	}
	return t.stopping(byRule, neutral, why)
}

// whom says which callers are refused: the priorities if they fare differently, and a key that stands out.
func (r *record) whom(t traffic) string {
	refused := "refused"
	if t.observed.sum() > 0 {
		refused = "over a limit"
	}
	var shares, sentences []string
	different := map[string]bool{}
	for i := range priorities {
		var sum share
		for _, s := range r.last(recentSamples) {
			sum = share{sum.offered + s.byPriority[i].offered, sum.refused + s.byPriority[i].refused}
		}
		if sum.offered > 0 {
			part := percent(sum.refused, sum.offered)
			shares, different[part] = append(shares, fmt.Sprint(adaptive.Low+adaptive.Priority(i), " ", part)), true
		}
	}
	if len(different) > 1 {
		sentences = append(sentences, "Calls "+refused+", by priority: "+strings.Join(shares, ", ")+".")
	}
	refusals := (t.refused.sum() + t.observed.sum()) * float64(len(r.last(recentSamples))) * sampleEvery.Seconds()
	if keys := r.status.MostRefusedNow; len(keys) > 0 && keys[0].Key != "" && float64(keys[0].Refusals) >= notableShare*refusals {
		sentences = append(sentences, "The key most often "+refused+" is "+quoted(keys[0].Key)+".")
	}
	if t.degraded > 0 {
		sentences = append(sentences, percent(t.degraded, t.refused.sum())+" of the refused calls are sent to a fallback.")
	}
	return strings.Join(sentences, " ")
}
