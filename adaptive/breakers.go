package adaptive

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/circuit"
	"github.com/adaptived/adaptived/internal/overload/routes"
)

// breakerOfEntry returns the breaker that an entry's resources share. That is old's
// if its settings are the same, so that a reload closes no breaker.
func (l *Limiter) breakerOfEntry(name string, own breaker.Settings, old *resourceEntry) (*circuit.Circuit, breakerSettings) {
	s := breakerSettings{own.FailureRatio, own.MinRequests, own.Window, own.OpenFor, own.ProbeTimeout}
	if old.breaker != nil && old.breakerSettings == s {
		return old.breaker, s
	}
	usual := &l.breakerSettings
	config, _ := circuit.NewConfig(breaker.Settings{ // the policy is valid
		FailureRatio: cmp.Or(s.failureRatio, usual.FailureRatio),
		MinRequests:  cmp.Or(s.minRequests, usual.MinRequests),
		Window:       cmp.Or(s.window, usual.Window),
		OpenFor:      cmp.Or(s.openFor, usual.OpenFor),
		ProbeTimeout: cmp.Or(s.probeTimeout, usual.ProbeTimeout),
		OnChange:     usual.OnChange,
	})
	return newBreaker(config, func() string { return name }), s
}

// breakerSettings is the part of [breaker.Settings] that an entry can set.
type breakerSettings struct {
	failureRatio                  float64
	minRequests                   int
	window, openFor, probeTimeout time.Duration
}

func newBreaker(config *circuit.Config, name func() string) *circuit.Circuit {
	c := circuit.New(config, name)
	c.Tick()
	return c
}

// breakerFor returns the breaker of a call to e on a route, or nil if there is none.
func (e *resourceEntry) breakerFor(route *routes.Route) *circuit.Circuit {
	if e.name != "" || route == nil {
		return e.breaker
	}
	return route.Breaker
}

// breakers yields those of the routes, and those of the policy's entries.
func (l *Limiter) breakers(yield func(*circuit.Circuit) bool) {
	for _, r := range l.routes.All() {
		if r.Breaker != nil && !yield(r.Breaker) {
			return
		}
	}
	for _, e := range l.config.Load().entries {
		if e.breaker != nil && !yield(e.breaker) {
			return
		}
	}
}

// withTransitionLog adds logging to the settings' listener. A breaker that stays
// broken goes half-open and back every few seconds, which is only logged for debugging.
func withTransitionLog(settings breaker.Settings, logger *slog.Logger) breaker.Settings {
	listener := settings.OnChange
	settings.OnChange = func(resource string, from, to breaker.State) {
		level := slog.LevelDebug
		if from == breaker.Closed {
			level = slog.LevelWarn
		} else if to == breaker.Closed {
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "breaker "+to.String(), "resource", resource)
		if listener != nil {
			listener(resource, from, to)
		}
	}
	return settings
}
