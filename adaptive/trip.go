package adaptive

import (
	"cmp"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

// tripSettings is the part of [breaker.Settings] that a resource can set.
type tripSettings struct {
	failureRatio                  float64
	minRequests                   int
	window, openFor, probeTimeout time.Duration
}

func tripSettingsOf(s breaker.Settings) tripSettings {
	return tripSettings{s.FailureRatio, s.MinRequests, s.Window, s.OpenFor, s.ProbeTimeout}
}

// over returns the settings for one resource's own Set.
func (t tripSettings) over(s breaker.Settings) breaker.Settings {
	return breaker.Settings{
		FailureRatio: cmp.Or(t.failureRatio, s.FailureRatio),
		MinRequests:  cmp.Or(t.minRequests, s.MinRequests),
		Window:       cmp.Or(t.window, s.Window),
		OpenFor:      cmp.Or(t.openFor, s.OpenFor),
		ProbeTimeout: cmp.Or(t.probeTimeout, s.ProbeTimeout),
		MaxResources: 1,
		OnChange:     s.OnChange,
	}
}

// eachBreakerSet visits the Set of the unlisted resources, and that of each entry.
func (l *Limiter) eachBreakerSet(visit func(*breaker.Set)) {
	visit(l.unlisted.breakers)
	for _, e := range l.config.Load().entries {
		if e.breakers != nil {
			visit(e.breakers)
		}
	}
}
