package law

import "time"

// Cause says why the limits bind.
type Cause uint8

// The causes.
const (
	Open Cause = iota // the limits do not bind
	Strict
	Queueing
	Stalled
	CPUPressure
	MemoryPressure
	GoroutinePressure
)

// String returns one word for the cause, or nothing for Open.
func (c Cause) String() string {
	return [...]string{"", "strict", "queueing", "stalled", "cpu", "memory", "goroutines"}[c]
}

// Limits holds back the calls of one lane, or those in strict mode.
type Limits struct {
	Cause         Cause
	Reason        Reason
	MaxSuccessQPS float64
	Threshold     float64
	// Brake is in (0, 1].
	Brake float64
	// Concurrency is the most calls that may be in flight, or 0 for no limit.
	Concurrency int
	// Ceiling is the most of them that may be of routes that are not Light, or 0 for no such limit.
	Ceiling int
	// Selective says that each call is under the limits of its Route's Lane, and not all under lane 0's.
	Selective bool
	// Pacing admits no call until the next step, which is how a limit goes under one call.
	Pacing bool
	// Burst is how many calls may pass at once beyond what the rate allows.
	Burst int
	// MaxWait is how long a call may wait for a slot and still be on time.
	MaxWait time.Duration
	// DrainTime is how long a queue is given to empty before its late calls are
	// refused and the rate binds. It is 0 where the limits must be firm.
	DrainTime time.Duration
	// Capacity is how many calls a second the service is thought able to do.
	Capacity float64
	// NoLoad is the latency of a call that does not queue, or 0 if none is known.
	NoLoad time.Duration
	// TimeCalls is how many calls to time before the next step.
	TimeCalls int
	// BindsAll is set when the rate also binds calls that never report back.
	BindsAll bool
}

// Rate is the calls a second that may be admitted while the limits bind.
func (l Limits) Rate() float64 { return l.Threshold * l.Brake }

// NominalConcurrency is Concurrency where there is such a limit, and otherwise
// what the rate amounts to by Little's law.
func (l Limits) NominalConcurrency() int {
	if l.Concurrency > 0 {
		return l.Concurrency
	}
	return max(MinConcurrency, littlesLimit(l))
}

// bind adds a concurrency limit, or none if it is 0. The tightest names the cause.
func (l *Limits) bind(cause Cause, concurrency int) {
	if concurrency > 0 && (l.Concurrency == 0 || concurrency < l.Concurrency) {
		l.Cause, l.Concurrency = cause, max(MinConcurrency, concurrency)
	} else if l.Cause == Open {
		l.Cause = cause
	}
}

// Include adds another lane's limits, to sum up a pool.
func (l *Limits) Include(lane Limits) {
	if lane.Cause == Open {
		return
	}
	if l.Cause == Open {
		l.Reason, l.NoLoad = lane.Reason, lane.NoLoad
	}
	l.Cause, l.Concurrency, l.Burst = max(l.Cause, lane.Cause), l.Concurrency+lane.Concurrency, l.Burst+lane.Burst
}
