package adaptive

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

// resourceBreakerSettings is the part of [breaker.Settings] that a resource can set.
type resourceBreakerSettings struct {
	failureRatio                  float64
	minRequests                   int
	window, openFor, probeTimeout time.Duration
}

func resourceBreakerSettingsOf(s breaker.Settings) resourceBreakerSettings {
	return resourceBreakerSettings{s.FailureRatio, s.MinRequests, s.Window, s.OpenFor, s.ProbeTimeout}
}

// over returns the settings for one resource's own Set.
func (own resourceBreakerSettings) over(s breaker.Settings) breaker.Settings {
	return breaker.Settings{
		FailureRatio: cmp.Or(own.failureRatio, s.FailureRatio),
		MinRequests:  cmp.Or(own.minRequests, s.MinRequests),
		Window:       cmp.Or(own.window, s.Window),
		OpenFor:      cmp.Or(own.openFor, s.OpenFor),
		ProbeTimeout: cmp.Or(own.probeTimeout, s.ProbeTimeout),
		MaxResources: 1,
		OnChange:     s.OnChange,
	}
}

// eachBreakerSet visits the Set of the unlisted resources, and that of each entry.
func (l *Limiter) eachBreakerSet(visit func(*breaker.Set)) {
	c := l.config.Load()
	visit(c.unlisted.breakers)
	for _, e := range c.entries {
		if e.breakers != nil {
			visit(e.breakers)
		}
	}
}

// breakerName is the entry's own if it has one, since its resources share a breaker.
func (e *resourceEntry) breakerName(r *Request) string {
	if e.name != "" {
		return e.name
	}
	return r.Resource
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
