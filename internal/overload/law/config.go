package law

import (
	"cmp"
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
)

// Config holds the law's settings. They may change from one step to the next.
type Config struct {
	Alpha, Beta float64
	// MinQPS and MaxQPS bound the threshold. A MaxQPS of 0 sets no ceiling.
	MinQPS, MaxQPS float64
	// Allowance is the added delay beyond which an answer is no longer useful.
	Allowance time.Duration
	// AllowanceGrows makes Allowance the least, which holds for quick work.
	AllowanceGrows bool
	// Max is the most that each signal may read.
	Max brake.Maxima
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
		Alpha:          DefaultAlpha,
		Beta:           DefaultBeta,
		MinQPS:         DefaultMinQPS,
		Allowance:      DefaultAllowance,
		AllowanceGrows: true,
		Max:            brake.Maxima{brake.CPU: DefaultMaxCPU, brake.Memory: DefaultMaxMemory, brake.Goroutines: DefaultMaxGoroutines},
	}
}

// quickWork is the longest that gets just the allowance.
const quickWork = 500 * time.Millisecond

// forWork returns the settings for calls that take so long. Those who wait for seconds
// mind a delay less, but not in proportion: the first word of a long answer is still due soon.
func (c Config) forWork(latency time.Duration) Config {
	if c.AllowanceGrows && latency > quickWork {
		c.Allowance = seconds(c.Allowance.Seconds() * math.Sqrt(latency.Seconds()/quickWork.Seconds()))
	}
	return c
}

// Threshold is β × maxSuccessQPS / α, kept within MinQPS and MaxQPS.
func (c Config) Threshold(maxSuccessQPS float64) float64 {
	return min(max(c.Beta*maxSuccessQPS/c.Alpha, c.MinQPS), cmp.Or(c.MaxQPS, MaxRate))
}

// headroom is β/α, kept to a size that windows can be multiplied by.
func (c Config) headroom() float64 { return min(c.Beta/c.Alpha, 100) }
