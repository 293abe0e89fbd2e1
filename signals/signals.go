// Package signals reads the CPU, memory and goroutine load of this process, of
// other processes or of a cgroup, each as a share of what it is allowed.
//
// Figures are raw: CPU covers the time since the previous Read, and smoothing is
// left to the caller. A figure that cannot be read is missing, never a guess.
//
// A source works on two time scales. Every Read takes the counters. About once a
// second a Read also discovers what changes seldom: limits, children and restarts.
package signals

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

var (
	// ErrNotRunning means that the watched process has exited or has not started.
	ErrNotRunning = errors.New("not running")
	// ErrTooSoon means that CPU is missing only because it takes two samples
	// some time apart. A later Read has it.
	ErrTooSoon = errors.New("too soon after the first sample")
)

// Value is a figure that may be missing. In JSON it is a number or null.
type Value struct {
	Value float64
	Known bool
}

func known(v float64) Value { return Value{Value: v, Known: true} }

// MarshalJSON writes the number, or null if it is missing or not finite.
func (v Value) MarshalJSON() ([]byte, error) {
	if !v.Known || math.IsNaN(v.Value) || math.IsInf(v.Value, 0) {
		return []byte("null"), nil
	}
	return json.Marshal(v.Value)
}

// UnmarshalJSON reads a number or null.
func (v *Value) UnmarshalJSON(data []byte) error {
	var number *float64
	if err := json.Unmarshal(data, &number); err != nil {
		return err
	}
	*v = Value{}
	if number != nil {
		*v = known(*number)
	}
	return nil
}

// Reading is the load at one moment. Known values are finite and not negative.
type Reading struct {
	// CPU is the fraction of the CPU limit used since the last Read. It can
	// pass 1 over a short interval, because a quota is spent in bursts.
	CPU Value
	// CPUWait is the time that the watched threads were runnable but had no core,
	// in the unit of CPU. A sum of the two near or above 1 means saturation, even
	// when neighbours take part of the cores. Each waiting thread adds to it, so
	// it can be far above 1.
	CPUWait Value
	// Memory is the fraction in use of the limit nearest to being reached: a
	// cgroup's or GOMEMLIMIT, or host memory if there is neither. Of a limit that
	// others share, only the watched thing's part counts, against what they leave.
	Memory Value
	// MemoryAhead is what Memory will be when the Go heap has grown as far as the
	// collector lets it, which is about twice what is live. It is below Memory
	// when free heap has not been given back yet. Only Self knows it.
	MemoryAhead Value
	// Goroutines counts goroutines for Self, and threads for other sources.
	Goroutines Value
	// Unattributed says that the figures are a whole host's, and so may be anyone's
	// load. A Limiter shows them, and sheds nothing for them.
	Unattributed bool
	// Scope says what is watched and against which limits.
	Scope string
	// Err says why a figure is missing. It is nil for figures that the system
	// does not offer: CPUWait, MemoryAhead, and a host's threads outside Linux.
	Err error
}

// Source gives readings. It is for one goroutine at a time, starts none of its
// own and holds nothing that needs closing.
type Source interface {
	Read() Reading
}

// Option configures a Source.
type Option func(*config)

type config struct {
	cores float64
	sys   *system
}

// WithCPUAllowance measures CPU against this many cores instead of the detected
// limit, for sandboxes that hide theirs. Zero means detect. A bad number is
// the constructor's error or, where it returns none, the Err of every Reading.
func WithCPUAllowance(cores float64) Option {
	return func(c *config) { c.cores = cores }
}

// minCores is the smallest quota that Linux accepts: 1 ms in a period of 1 s.
const minCores = 0.001

func (c config) check() error {
	if c.cores == 0 || c.cores >= minCores && !math.IsInf(c.cores, 1) {
		return nil
	}
	return fmt.Errorf("CPU allowance is %v: give a finite number of cores from %v up, or 0 to detect it", c.cores, minCores)
}

func configure(opts []Option) config {
	c := config{sys: newSystem("")}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	return c
}
