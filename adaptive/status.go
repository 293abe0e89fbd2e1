package adaptive

import (
	"slices"
	"strings"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/overload"
	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/signals"
)

// Status is a Limiter's state at one moment.
type Status struct {
	Alpha float64 `json:"alpha"`
	Beta  float64 `json:"beta"`
	Mode  Mode    `json:"mode"`
	// MinQPS and MaxQPS bound the threshold. A MaxQPS of 0 is no bound.
	MinQPS float64 `json:"min_qps"`
	MaxQPS float64 `json:"max_qps"`
	// Tuning is what [Limiter.Tune] has set, or nil.
	Tuning *LiveTuning `json:"tuning,omitempty"`

	// LoopStatus is that of the process as a whole.
	LoopStatus
	// Isolated lists the resources and destinations that have a loop of their own.
	Isolated []PoolStatus `json:"isolated"`

	// CPU and Memory are fractions of what is available. A signal that could
	// not be read is not Known, and null in JSON.
	CPU        signals.Value `json:"cpu"`
	Memory     signals.Value `json:"memory"`
	Goroutines signals.Value `json:"goroutines"`
	// MemoryAhead is what Memory will be when this process next collects its
	// garbage. Where it is known, it is what the brake goes by.
	MemoryAhead signals.Value `json:"memory_ahead"`
	// Unattributed says that those figures are the host's, and may be anyone's load.
	// They then cause no shedding, and the maxima do not apply.
	Unattributed bool `json:"unattributed"`
	// Above these maxima the brake may act.
	MaxCPU        float64 `json:"max_cpu"`
	MaxMemory     float64 `json:"max_memory"`
	MaxGoroutines float64 `json:"max_goroutines"`
	// Watching says whose load that is, and SignalError why any is missing.
	Watching    string `json:"watching"`
	SignalError string `json:"signal_error,omitempty"`

	Calls Calls `json:"calls"`
	// Routes has the 200 busiest, after any that cause an overload.
	Routes []RouteStatus `json:"routes"`
	// Breakers lists those that are open or half-open.
	Breakers  []breaker.Status `json:"breakers"`
	Fallbacks degrade.Stats    `json:"fallbacks"`

	// Decisions splits Calls by result, reason and priority.
	Decisions []DecisionCount `json:"-"`
	// MostRefused has the keys that were refused most in the last minute, and
	// MostRefusedNow those of the last 3 s.
	MostRefused    []RefusedKey `json:"most_refused"`
	MostRefusedNow []RefusedKey `json:"-"`
	// Latency is that of admitted calls; past 64 in 10 ms, of a sample. The
	// waits are those of the calls that queued for a slot, and for a rule.
	Latency, SlotWait, RuleWait Histogram `json:"-"`

	Policy PolicyStatus `json:"policy"`
	// Rules is in the policy's order.
	Rules []RuleStatus   `json:"rules"`
	Keys  keytable.Stats `json:"keys"`
	// Waiting counts the calls that queue for a rule.
	Waiting int `json:"waiting"`
	// Store is nil without [WithStore].
	Store *keytable.StoreStatus `json:"redis,omitempty"`
}

// LoopStatus is the state of one control loop.
type LoopStatus struct {
	// MaxSuccessQPS is the highest recent rate of successes.
	MaxSuccessQPS float64 `json:"max_success_qps"`
	// Threshold is β × MaxSuccessQPS / α, kept within the minimum and maximum QPS.
	Threshold float64 `json:"threshold"`
	// Brake is in (0, 1], and Rate is Threshold × Brake.
	Brake            float64 `json:"brake"`
	Rate             float64 `json:"rate"`
	ConcurrencyLimit int     `json:"concurrency_limit"`
	InFlight         int     `json:"in_flight"`
	// NoLoadLatency is in seconds, and 0 until it has been measured.
	NoLoadLatency float64 `json:"no_load_latency_seconds"`

	// Enforcing says that Rate and ConcurrencyLimit bind, and Cause says why:
	// "queueing", "stalled", "cpu", "memory", "goroutines" or "strict". In
	// [Observe] mode they never bind, and Cause says why they would.
	Enforcing bool   `json:"enforcing"`
	Cause     string `json:"cause,omitempty"`
	// Shedding says that a call was shed in the last two seconds.
	Shedding bool `json:"shedding"`
}

// PoolStatus is the state of an isolated resource, or of a destination of [Limiter.AdmitTo].
type PoolStatus struct {
	Name     string `json:"name"`
	Outgoing bool   `json:"outgoing"`
	LoopStatus
	Admitted uint64 `json:"admitted"`
	Shed     uint64 `json:"shed"`
}

// RuleStatus has a rule's Name, and counts the calls that it Passed, Refused,
// Degraded and Shadowed, and those that Waited for it.
type RuleStatus = quota.RuleStatus

// Calls counts calls since the Limiter was made. One that shares another's slot
// is counted only if it is refused. An exempt call is not counted, nor is one
// whose context ends before it is decided.
type Calls struct {
	Admitted uint64 `json:"admitted"`
	// Limited, Shed and CutOff count the calls refused by a rule, the adaptive
	// limit and a breaker. In [Observe] mode they count those that would have been.
	Limited uint64 `json:"limited"`
	Shed    uint64 `json:"shed"`
	CutOff  uint64 `json:"cut_off"`

	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
	Ignored   uint64 `json:"ignored"`
}

// Status returns the Limiter's state.
func (l *Limiter) Status() Status {
	c, load, quotas := l.config.Load(), l.overload.Status(), l.quotas.Status()
	reading := &load.Reading
	s := Status{
		Alpha:       c.law.Alpha,
		Beta:        c.law.Beta,
		Mode:        c.mode,
		CPU:         reading.CPU,
		Memory:      reading.Memory,
		Goroutines:  reading.Goroutines,
		MemoryAhead: reading.MemoryAhead,
		Watching:    reading.Scope,
		Routes:      l.routes.Status(),
		Breakers:    []breaker.Status{},
		Fallbacks:   l.fallbacks.Stats(),
		Policy:      *l.policyStatus.Load(),
		Rules:       c.rules.Status(),
		Keys:        quotas.Keys,
		Waiting:     quotas.Waiting,
		Store:       quotas.Store,
		LoopStatus:  loopStatusOf(load.Pools[0]),
		Isolated:    []PoolStatus{},
		Latency:     readHistogram(load.Latency),
		RuleWait:    readHistogram(quotas.WaitTime),
	}
	s.MinQPS, s.MaxQPS = c.law.MinQPS, c.law.MaxQPS
	s.MaxCPU, s.MaxMemory, s.MaxGoroutines = c.law.Max[brake.CPU], c.law.Max[brake.Memory], c.law.Max[brake.Goroutines]
	s.Unattributed = reading.Unattributed
	s.Policy.Rules, s.Policy.Keys, s.Policy.Hash = c.rules.Len(), c.listedKeys, c.hash
	for _, p := range load.Pools[1:] {
		s.Isolated = append(s.Isolated, PoolStatus{p.Name, p.Outgoing, loopStatusOf(p), p.Counts.Admitted, p.Counts.Shed})
	}
	l.records.describe(&s, &load.Totals)
	for b := range l.breakers {
		if status, tripped := b.Status(); tripped {
			s.Breakers = append(s.Breakers, status)
		}
	}
	slices.SortStableFunc(s.Breakers, func(a, b breaker.Status) int { return strings.Compare(a.Resource, b.Resource) })
	if c.live != (LiveTuning{}) {
		s.Tuning = &LiveTuning{c.live.over(Tuning{}), c.live.Until}
	}
	if reading.Err != nil {
		s.SignalError = reading.Err.Error()
	}
	return s
}

func loopStatusOf(p overload.PoolStatus) LoopStatus {
	return LoopStatus{
		MaxSuccessQPS:    p.Limits.MaxSuccessQPS,
		Threshold:        p.Limits.Threshold,
		Brake:            p.Limits.Brake,
		Rate:             p.Limits.Rate(),
		ConcurrencyLimit: p.Limits.NominalConcurrency(),
		InFlight:         p.Counts.InFlight,
		NoLoadLatency:    p.Limits.NoLoad.Seconds(),
		Enforcing:        p.Enforcing,
		Cause:            p.Limits.Cause.String(),
		Shedding:         p.Shedding.Load(),
	}
}
