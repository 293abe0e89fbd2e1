package law

import (
	"testing"
	"time"
)

func TestARareRouteIsJudgedByItsFewCalls(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		latencies []time.Duration
		slowed    bool
	}{
		"two far too late":       {[]time.Duration{20 * ms, 900 * ms, 900 * ms}, true},
		"one far too late":       {[]time.Duration{20 * ms, 20 * ms, 900 * ms}, false},
		"three a little late":    {[]time.Duration{90 * ms, 90 * ms, 90 * ms}, false},
		"late, and then on time": {[]time.Duration{900 * ms, 900 * ms, 20 * ms, 20 * ms, 20 * ms}, false},
	} {
		r := new(Route)
		for i := range 20 {
			r.learn(time.Duration(15+i%2*10)*ms, 0)
		}
		// The route has one call a second.
		var history []entry
		for i, latency := range c.latencies {
			history = append(history, entry{Start{At: time.Duration(i) * time.Second, Route: r}, latency, true, true})
		}
		new(attribution).judge(DefaultConfig(), history, time.Duration(len(history))*time.Second)
		if r.slowed() != c.slowed {
			t.Errorf("%s: slowed is %v, on %+v", name, r.slowed(), r.evidence)
		}
	}
}
