package circuit

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"
)

// Settings configures breakers. A zero field takes its default.
type Settings struct {
	// FailureRatio is the share of calls, in (0, 1], that must fail to open a breaker.
	// By default it is 0.5, and only failures that no success has followed count.
	FailureRatio float64
	// MinRequests is the fewest calls in Window that can open a breaker. Default 20.
	MinRequests int
	// Window is how long a call counts. It rolls in tenths. Default 10 s.
	Window time.Duration
	// OpenFor is how long an open breaker refuses before it admits a probe. Default 5 s.
	OpenFor time.Duration
	// ProbeTimeout is how long a probe may run before another is admitted. Default OpenFor.
	ProbeTimeout time.Duration
	// MaxResources bounds the resources tracked at once. Default 4096.
	MaxResources int
	// OnChange hears of changes in the state of a resource. It runs with no
	// lock held, on the goroutine that noticed the change, so it may use the
	// breakers, and its calls may overlap.
	OnChange func(resource string, from, to State)
}

const (
	minDuration  = time.Millisecond
	maxDuration  = 24 * time.Hour
	maxResources = 1 << 20
)

func (s Settings) withDefaults() Settings {
	s.FailureRatio = cmp.Or(s.FailureRatio, 0.5)
	s.MinRequests = cmp.Or(s.MinRequests, 20)
	s.Window = cmp.Or(s.Window, 10*time.Second)
	s.OpenFor = cmp.Or(s.OpenFor, 5*time.Second)
	s.ProbeTimeout = cmp.Or(s.ProbeTimeout, s.OpenFor)
	s.MaxResources = cmp.Or(s.MaxResources, 4096)
	return s
}

// Validate returns an error that names the first field that is out of range.
func (s Settings) Validate() error {
	s = s.withDefaults()
	switch {
	case !(s.FailureRatio > 0 && s.FailureRatio <= 1):
		return fmt.Errorf("breaker: FailureRatio is %v; use a value above 0 and at most 1", s.FailureRatio)
	case s.MinRequests < 1:
		return fmt.Errorf("breaker: MinRequests is %d; use 1 or more", s.MinRequests)
	case s.MaxResources < 1 || s.MaxResources > maxResources:
		return fmt.Errorf("breaker: MaxResources is %d; use 1 to %d", s.MaxResources, maxResources)
	}
	return cmp.Or(
		checkDuration("Window", s.Window),
		checkDuration("OpenFor", s.OpenFor),
		checkDuration("ProbeTimeout", s.ProbeTimeout),
	)
}

func checkDuration(field string, d time.Duration) error {
	if d < minDuration || d > maxDuration {
		return fmt.Errorf("breaker: %s is %v; use %v to %v", field, d, minDuration, maxDuration)
	}
	return nil
}

// Config is checked Settings with their defaults, a clock and a hash seed. Many circuits share one.
type Config struct {
	Settings
	// Clock, if set before the first circuit is made, replaces the real clock for a
	// run that must repeat. Successes are then never sampled.
	Clock func() time.Duration
	// countsEveryFailure says that FailureRatio was given, so that a success excuses no failure.
	countsEveryFailure bool

	seed   maphash.Seed
	start  time.Time
	probes atomic.Uint64 // the number of the latest probe
}

// NewConfig returns the Config for settings, or the error of [Settings.Validate].
func NewConfig(settings Settings) (*Config, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return &Config{Settings: settings.withDefaults(), countsEveryFailure: settings.FailureRatio != 0, seed: maphash.MakeSeed(), start: time.Now()}, nil
}

func (c *Config) now() time.Duration {
	if c.Clock != nil {
		return c.Clock()
	}
	return time.Since(c.start)
}

// keyID never returns noKey.
func (c *Config) keyID(key string) keyID { return keyID(maphash.String(c.seed, key) | 1) }

// shouldOpen reports whether these counts call for an open breaker.
func (c *Config) shouldOpen(failures, successes int64) bool {
	calls := failures + successes
	return calls >= int64(c.MinRequests) && float64(failures)/float64(calls) >= c.FailureRatio
}

// outage is how long failures must go on, with no success, to be more than a gap between successes.
func (c *Config) outage() time.Duration { return c.Window / 4 }

// step numbers the tenth of a window that now falls in.
func (c *Config) step(now time.Duration) int64 {
	return int64(now / (c.Window / windowSteps))
}

// ForgetAfter is how long an idle resource is kept: long enough for a slow
// call to report back.
func (c *Config) ForgetAfter() time.Duration {
	return max(c.Window, time.Minute)
}
