package adaptive

import (
	"errors"
	"fmt"
	"time"
	"weak"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// Tuning holds settings of the control loop. A nil field sets nothing.
type Tuning struct {
	Mode   *Mode    `json:"mode,omitempty"`
	Alpha  *float64 `json:"alpha,omitempty"`
	Beta   *float64 `json:"beta,omitempty"`
	MinQPS *float64 `json:"min_qps,omitempty"`
	MaxQPS *float64 `json:"max_qps,omitempty"`
}

// option takes a copy of t's values.
func (t Tuning) option() Option {
	options := []Option{
		optionOf(t.Mode, WithMode), optionOf(t.Alpha, WithAlpha), optionOf(t.Beta, WithBeta),
		optionOf(t.MinQPS, WithMinQPS), optionOf(t.MaxQPS, WithMaxQPS),
	}
	return func(s *settings) { s.apply(options) }
}

// overrule moves a bound that t leaves out, if one that t sets has crossed it.
// Otherwise a temporary tuning could keep a valid policy from loading.
func (t Tuning) overrule(c *law.Config) {
	switch {
	case c.MaxQPS <= 0 || c.MinQPS <= c.MaxQPS:
	case t.MaxQPS == nil:
		c.MaxQPS = c.MinQPS
	case t.MinQPS == nil:
		c.MinQPS = c.MaxQPS
	}
}

func optionOf[T Mode | float64](value *T, with func(T) Option) Option {
	if value == nil {
		return nil
	}
	return with(*value)
}

// over returns a copy of t in which what t leaves out is taken from under.
func (t Tuning) over(under Tuning) Tuning {
	return Tuning{
		Mode: copyOfFirst(t.Mode, under.Mode), Alpha: copyOfFirst(t.Alpha, under.Alpha), Beta: copyOfFirst(t.Beta, under.Beta),
		MinQPS: copyOfFirst(t.MinQPS, under.MinQPS), MaxQPS: copyOfFirst(t.MaxQPS, under.MaxQPS),
	}
}

func copyOfFirst[T Mode | float64](values ...*T) *T {
	for _, value := range values {
		if value != nil {
			return new(*value)
		}
	}
	return nil
}

// LiveTuning is what [Limiter.Tune] has set.
type LiveTuning struct {
	Tuning
	// Until is zero if the tuning has no end.
	Until time.Time `json:"until,omitzero"`
}

// Tune changes settings at once, all or nothing, and logs the change. They beat
// options and the policy until ttl has passed or, if that is 0, until
// [Limiter.ResetTuning]. What an earlier Tune set and t leaves out stays, under
// the new ttl.
func (l *Limiter) Tune(t Tuning, ttl time.Duration) error {
	switch {
	case ttl < 0:
		return fmt.Errorf("adaptive: ttl is %v, and must not be negative", ttl)
	case t == Tuning{}:
		return errors.New("adaptive: the tuning sets nothing: give alpha, beta, mode, min_qps or max_qps")
	}
	l.changing.Lock()
	defer l.changing.Unlock()
	now := l.config.Load()
	live := LiveTuning{Tuning: t.over(now.live.Tuning)}
	if ttl > 0 {
		live.Until = time.Now().Add(ttl)
	}
	if s := l.resolveSettings(now.tuning, live.Tuning); t.MinQPS != nil || t.MaxQPS != nil {
		// Bounds that cross now are the caller's mistake, and are not overruled.
		if err := s.validate(); err != nil {
			return err
		}
	}
	next, err := l.configure(now.compiledPolicy, live)
	if err != nil {
		return err
	}
	l.installLocked(next)
	l.logTuning("tuning changed", next, ttl)
	if l.tuningTimer != nil {
		l.tuningTimer.Stop()
	}
	if ttl > 0 {
		// Rules still apply after Close, so the tuning must still end. The pointer is
		// weak so that the timer does not keep a discarded Limiter in memory.
		limiter := weak.Make(l)
		l.tuningTimer = time.AfterFunc(ttl, func() {
			if l := limiter.Value(); l != nil {
				l.resetTuning("tuning expired", func(current LiveTuning) bool { return current == live })
			}
		})
	}
	return nil
}

// ResetTuning undoes every [Limiter.Tune].
func (l *Limiter) ResetTuning() {
	l.resetTuning("tuning reset", func(current LiveTuning) bool { return current != LiveTuning{} })
}

func (l *Limiter) resetTuning(message string, applies func(LiveTuning) bool) {
	l.changing.Lock()
	defer l.changing.Unlock()
	if now := l.config.Load(); applies(now.live) {
		next, _ := l.configure(now.compiledPolicy, LiveTuning{}) // checked when the policy was installed
		l.installLocked(next)
		l.logTuning(message, next, 0)
	}
}

func (l *Limiter) logTuning(message string, c *config, ttl time.Duration) {
	logger := l.settings.logger.With("alpha", c.law.Alpha, "beta", c.law.Beta, "mode", c.mode.String(), "min_qps", c.law.MinQPS)
	if c.law.MaxQPS > 0 {
		logger = logger.With("max_qps", c.law.MaxQPS)
	}
	if ttl > 0 {
		logger = logger.With("ttl", ttl.String())
	}
	logger.Info(message)
}
