package adaptiveadmin

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// What the summary says in the present tense is true of the last recentSamples,
	// whose mean is steady enough to read.
	recentSamples = 3
	recentTime    = recentSamples * sampleEvery
	minuteSamples = int(time.Minute / sampleEvery)

	// From these shares of the calls that end, failures are worth a warning and an alarm.
	worryingFailures, alarmingFailures = 0.05, 0.5
	// From this share, so are the calls that end with no outcome.
	worryingIgnored = 0.25
	// A service is silent when it has answered nothing for this many of its usual latencies.
	silentLatencies = 3
	// Fewer calls than this may just be long ones.
	silentCalls = 2
)

// tone is how serious a finding is. Its name is a class of the stylesheet.
type tone int

const (
	good tone = iota
	neutral
	warn
	bad
)

func (t tone) String() string { return [...]string{"good", "neutral", "warn", "bad"}[t] }

// finding is one thing that is true of the service: Headline, a colon, and Detail.
// More has further sentences, and Error is another program's text. The zero value is none.
type finding struct {
	Tone             tone
	Headline, Detail string
	More, Error      string
}

// findings is the summary at the top of the page. Each check looks at one thing and
// claims nothing of the others, so that any mix of incidents reads true. The most
// serious comes first, and among equals a cause comes before its effects.
func (r *record) findings() []finding {
	if len(r.samples) == 0 {
		return collect(finding{Tone: neutral, Headline: "Starting", Detail: "the first figures come in a second"}, r.redisDown(), r.reloadFailed())
	}
	t := meanTraffic(r.last(recentSamples))
	ofCalls := collect(r.upstreamDown(), r.silence(), r.shedding(t), r.breaking(t), r.failing(t), r.abandoned(t), r.limiting(t))
	if len(ofCalls) == 0 {
		ofCalls = []finding{r.calm(t)}
	}
	if t.refused.sum()+t.observed.sum() > 0 {
		ofCalls[0].More = r.whom(t)
	}
	return collect(append(ofCalls, r.upstreamWasDown(), r.redisDown(), r.reloadFailed(), r.signalLost(), r.strained(t))...)
}

func collect(findings ...finding) []finding {
	findings = slices.DeleteFunc(findings, func(f finding) bool { return f == finding{} })
	slices.SortStableFunc(findings, func(a, b finding) int { return cmp.Compare(b.Tone, a.Tone) })
	return findings
}

func (r *record) last(samples int) []sample { return r.samples[max(0, len(r.samples)-samples):] }

// latestWith returns the latest of some samples of which holds is true, or nil.
func latestWith(samples []sample, holds func(*sample) bool) *sample {
	for i := range slices.Backward(samples) {
		if holds(&samples[i]) {
			return &samples[i]
		}
	}
	return nil
}

func (r *record) ago(at time.Time) string { return roughly(r.now.Sub(at)) + " ago" }

func (r *record) upstreamIsDown() bool {
	return r.unreachable != nil && r.now.Sub(r.unreachable.At) <= recentTime+sampleEvery
}

func (r *record) upstreamDown() finding {
	if !r.upstreamIsDown() {
		return finding{}
	}
	return finding{Tone: bad, Headline: "The upstream is down", Detail: r.upstream + " takes no connections", Error: r.unreachable.Err.Error()}
}

// upstreamWasDown is for a service with so few calls that nothing has tried it since.
func (r *record) upstreamWasDown() finding {
	if r.unreachable == nil || r.upstreamIsDown() {
		return finding{}
	}
	return finding{
		Tone: warn, Headline: "The upstream was down " + r.ago(r.unreachable.At),
		Detail: r.upstream + " took no connection, and none has been made since", Error: r.unreachable.Err.Error(),
	}
}

// silence notices a frozen service at any rate of calls. The control loop does only once they pile up.
func (r *record) silence() finding {
	start, entered := len(r.samples), 0.0
	for ; start > 0; start-- {
		s := &r.samples[start-1]
		if s.succeeded+s.failed > 0 || s.loops.inFlight == 0 {
			break
		}
		entered += s.admitted
	}
	silent, patience := time.Duration(len(r.samples)-start)*sampleEvery, recentTime.Seconds()
	if s := latestWith(r.samples, func(s *sample) bool { return s.succeeded > 0 && !math.IsNaN(s.median) }); s != nil {
		patience = max(patience, silentLatencies*s.median)
	}
	inFlight := r.samples[len(r.samples)-1].loops.inFlight
	if silent.Seconds() < patience || max(math.Round(entered), float64(inFlight)) < silentCalls {
		return r.stuckRoutes()
	}
	return finding{Tone: bad, Headline: "Nothing comes back", Detail: fmt.Sprintf("no call has been answered for %s, and %d %s in flight", roughly(silent), inFlight, byNumber(inFlight, "is", "are"))}
}

func (r *record) stuckRoutes() finding {
	stuck := routesWhere(r.status, isStuck)
	if len(stuck) == 0 {
		return finding{}
	}
	return finding{Tone: bad, Headline: "Nothing comes back from " + quotedList(stuck), Detail: "calls are in flight there, and none has been answered in the last " + roughly(recentTime)}
}

func (r *record) failing(t traffic) finding {
	ended := t.succeeded + t.failed + t.ignored
	if t.failed <= worryingFailures*ended {
		return finding{}
	}
	f := finding{Tone: warn, Headline: percent(t.failed, ended) + " of admitted calls fail", Detail: "that is " + perSecond(t.failed)}
	if routes := routesWhere(r.status, func(r *adaptive.RouteStatus) bool { return r.FailedQPS >= notableShare*t.failed }); len(routes) > 0 {
		f.Detail += ", chiefly at " + quotedList(routes)
	}
	if t.failed >= alarmingFailures*ended {
		f.Tone = bad
	}
	return f
}

func (r *record) abandoned(t traffic) finding {
	ended := t.succeeded + t.failed + t.ignored
	if t.ignored <= worryingIgnored*ended {
		return finding{}
	}
	return finding{Tone: warn, Headline: percent(t.ignored, ended) + " of admitted calls end with no outcome", Detail: "their callers may be giving up before the answer"}
}

// calm is said only when no other check has found anything wrong with the calls.
func (r *record) calm(t traffic) finding {
	f := finding{Tone: good, Headline: "Admitting every call", Detail: "there is no sign of overload at " + perSecond(t.offered)}
	switch b := r.samples[len(r.samples)-1].bottleneck; {
	case r.status.Calls == adaptive.Calls{}:
		f = finding{Tone: neutral, Headline: "Ready", Detail: "no call has come yet"}
	case t.offered == 0:
		f = finding{Tone: neutral, Headline: "Idle", Detail: "no calls are arriving"}
	case b.Cause == "strict":
		f.Detail = b.where() + "traffic is within strict mode's limit of " + perSecond(b.Rate)
	case b.Cause != "":
		f.Detail = perSecond(t.offered) + " are arriving"
	}
	if shed := latestWith(r.last(minuteSamples), func(s *sample) bool { return s.stopped(byOverload) > 0 }); shed != nil && !r.isStrained() {
		f.Headline, f.Detail = "The overload ended "+r.ago(shed.at), "every call is admitted, at "+perSecond(t.offered)
		if shed.bottleneck.Cause == "strict" || shed.bottleneck.Cause == "" {
			f.Headline = "Shedding ended " + r.ago(shed.at)
		}
		if t.offered == 0 {
			f.Detail = "no calls are arriving"
		}
	}
	if r.status.Mode == adaptive.Observe {
		f.More = "The mode is observe, so an overload would not be shed."
	}
	return f
}

func (r *record) redisDown() finding {
	store := r.status.Store
	if store == nil || store.Up {
		return finding{}
	}
	return finding{Tone: warn, Headline: "Redis is out of reach at " + store.Address, Detail: "this node decides shared rules alone, as their on_outage says", Error: store.Error}
}

func (r *record) reloadFailed() finding {
	if r.status.Policy.Error == "" {
		return finding{}
	}
	return finding{Tone: warn, Headline: "The policy was not reloaded", Detail: "the old one stays in force", Error: r.status.Policy.Error}
}

func (r *record) signalLost() finding {
	if r.status.SignalError == "" {
		return finding{}
	}
	return finding{Tone: warn, Headline: "A load signal is missing", Detail: "it causes no shedding until it is back", Error: r.status.SignalError}
}
