package law

import (
	"cmp"
	"time"
)

// Config holds the law's settings. They may change from one step to the next.
type Config struct {
	Alpha, Beta float64
	// MinQPS and MaxQPS bound the threshold. A MaxQPS of 0 sets no ceiling.
	MinQPS, MaxQPS float64
	// Allowance is the added delay beyond which an answer is no longer useful.
	Allowance time.Duration
	// Max is the most that each signal may read.
	Max [signalCount]float64
	// Strict makes the limits bind without evidence of overload.
	Strict bool
}

// The default settings.
const (
	DefaultAlpha         = 0.8
	DefaultBeta          = 1.2
	DefaultMinQPS        = 10
	DefaultAllowance     = 100 * time.Millisecond
	DefaultMaxCPU        = 0.95
	DefaultMaxMemory     = 0.9
	DefaultMaxGoroutines = 10_000
)

// MaxRate is the highest threshold, in calls a second.
const MaxRate = 1e9

// DefaultConfig returns the default settings.
func DefaultConfig() Config {
	return Config{
		Alpha:     DefaultAlpha,
		Beta:      DefaultBeta,
		MinQPS:    DefaultMinQPS,
		Allowance: DefaultAllowance,
		Max:       [signalCount]float64{CPU: DefaultMaxCPU, Memory: DefaultMaxMemory, Goroutines: DefaultMaxGoroutines},
	}
}

// Threshold is β × maxSuccessQPS / α, kept within MinQPS and MaxQPS.
func (c Config) Threshold(maxSuccessQPS float64) float64 {
	return min(max(c.Beta*maxSuccessQPS/c.Alpha, c.MinQPS), cmp.Or(c.MaxQPS, MaxRate))
}

// headroom is β/α, kept to a size that levels can be multiplied by.
func (c Config) headroom() float64 { return min(c.Beta/c.Alpha, 100) }

// Signal names one measure of load.
type Signal int

// The signals. CPU and Memory are fractions of what is available.
const (
	CPU Signal = iota
	Memory
	Goroutines
	signalCount
)

// Reading is the value of one signal. One that is not Known brakes nothing.
type Reading struct {
	Value float64
	Known bool
}

// Load is a Reading of each signal. Known values are finite and not negative.
type Load struct {
	Readings [signalCount]Reading
	// OwnCPU says that the CPU reading is the service's own, with no neighbours in it.
	OwnCPU bool
}

// Start is the admission of a timed call.
type Start struct {
	// Number counts up by one from each timed call to the next.
	Number uint64
	At     time.Duration
	// Level is the number of calls in flight, this one included, less the spared ones.
	Level int
	// Route is nil if the call has none.
	Route *Route
}

// End is the end of a timed call.
type End struct {
	Number    uint64
	Level     int
	Latency   time.Duration
	Succeeded bool
}

// Sample is what happened since the last step.
type Sample struct {
	// Now is the time since the loop started.
	Now time.Duration
	// Wall is the time since the Unix epoch, by which replicas act together.
	Wall     time.Duration
	InFlight int
	// Missing counts the calls that have lost their place by never reporting
	// back. They are not in InFlight, but may still be running.
	Missing int
	// Admitted and Succeeded count calls, those in Unwatched included.
	Admitted, Succeeded int
	// Unwatched counts the admitted calls that will never report back.
	Unwatched int
	// Shed counts the calls that were refused, and Held those that waited
	// for a slot or were refused for want of capacity.
	Shed, Held int
	// Spared counts, among the calls above, those that were spared by a Selective limit.
	Spared struct{ InFlight, Admitted, Succeeded int }
	// Started and Ended tell of the calls that are timed, which may be a few of many.
	Started []Start
	Ended   []End
	// Load is nil unless the signals were read for this step.
	Load *Load
}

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

// Limits is the law's answer.
type Limits struct {
	Cause         Cause
	Reason        Reason
	MaxSuccessQPS float64
	Threshold     float64
	// Brake is in (0, 1].
	Brake float64
	// Concurrency is the most calls that may be in flight, or 0 for no limit.
	Concurrency int
	// Selective says that calls whose Route is Spared do not count toward a limit for
	// queueing or a stall, and are not held back by one.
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
