package adaptive

import (
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/law"
	"github.com/adaptived/adaptived/signals"
)

// Status is a Limiter's state at one moment.
type Status struct {
	Alpha float64 `json:"alpha"`
	Beta  float64 `json:"beta"`
	Mode  Mode    `json:"mode"`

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

	// CPU and Memory are fractions of what is available. A signal that could
	// not be read is not Known, and null in JSON.
	CPU        signals.Value `json:"cpu"`
	Memory     signals.Value `json:"memory"`
	Goroutines signals.Value `json:"goroutines"`
	// MemoryAhead is what Memory will be when this process next collects its
	// garbage. Where it is known, it is what the brake goes by.
	MemoryAhead signals.Value `json:"memory_ahead"`
	// Watching says whose load that is, and SignalError why any is missing.
	Watching    string `json:"watching"`
	SignalError string `json:"signal_error,omitempty"`

	Calls Calls `json:"calls"`
	// Breakers lists those that are open or half-open.
	Breakers  []breaker.Status `json:"breakers"`
	Fallbacks degrade.Stats    `json:"fallbacks"`
}

// Calls counts calls since the Limiter was made. A nested call is counted only
// if it meets an open breaker, and one whose context ends before it is decided
// is not counted.
type Calls struct {
	Admitted uint64 `json:"admitted"`
	// Shed and CutOff count the calls turned away by the adaptive limit and by a
	// breaker. In [Observe] mode they count those that would have been.
	Shed   uint64 `json:"shed"`
	CutOff uint64 `json:"cut_off"`

	Succeeded uint64 `json:"succeeded"`
	Failed    uint64 `json:"failed"`
	Ignored   uint64 `json:"ignored"`
}

// Status returns the Limiter's state.
func (l *Limiter) Status() Status {
	limits, counts := l.gate.Status()
	reading := l.loop.reading.Load()
	s := Status{
		Alpha:            l.settings.law.Alpha,
		Beta:             l.settings.law.Beta,
		Mode:             l.settings.mode,
		MaxSuccessQPS:    limits.MaxSuccessQPS,
		Threshold:        limits.Threshold,
		Brake:            limits.Brake,
		Rate:             limits.Rate(),
		ConcurrencyLimit: limits.NominalConcurrency(),
		InFlight:         counts.InFlight,
		NoLoadLatency:    limits.NoLoad.Seconds(),
		Enforcing:        limits.Cause != law.Open && l.settings.mode != Observe,
		Cause:            limits.Cause.String(),
		Shedding:         l.loop.shedding.Load(),
		CPU:              reading.CPU,
		Memory:           reading.Memory,
		Goroutines:       reading.Goroutines,
		MemoryAhead:      reading.MemoryAhead,
		Watching:         reading.Scope,
		Calls: Calls{
			Admitted:  counts.Admitted,
			Shed:      counts.Shed,
			CutOff:    l.cutOff.Load(),
			Succeeded: counts.Succeeded,
			Failed:    counts.Failed,
			Ignored:   counts.Ignored,
		},
		Breakers:  append([]breaker.Status{}, l.breakers.Tripped()...),
		Fallbacks: l.fallbacks.Stats(),
	}
	if reading.Err != nil {
		s.SignalError = reading.Err.Error()
	}
	return s
}

// Mode returns the Limiter's mode.
func (l *Limiter) Mode() Mode { return l.settings.mode }
