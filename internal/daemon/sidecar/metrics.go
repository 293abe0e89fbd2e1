package sidecar

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/adaptived/adaptived/adaptive/adaptiveprom"
)

// registerMetrics adds the daemon's own metrics to the Limiter's. Those of the
// runtime get the prefix too, so that they are not taken for the service's.
func (s *Sidecar) registerMetrics(registry prometheus.Registerer) {
	registry.MustRegister(adaptiveprom.NewCollector(s.limiter))
	prometheus.WrapRegistererWithPrefix("adaptived_", registry).MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "leases", Help: "Leases held."},
			func() float64 { return float64(s.leases.stats().Held) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "leases_limit", Help: "The most leases held at once."},
			func() float64 { return float64(s.leases.stats().Limit) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "leases_expired_total", Help: "Leases that ended with no call to /done."},
			func() float64 { return float64(s.leases.stats().Expired) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "leases_overflowed_total", Help: "Calls that wanted a lease when every one was held."},
			func() float64 { return float64(s.leases.stats().Overflowed) }),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewBuildInfoCollector(),
	)
}
