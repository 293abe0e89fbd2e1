// Package adaptiveprom shows an [adaptive.Limiter] to Prometheus.
//
// Each scrape reads one [adaptive.Status], so calls pay nothing for it. No label
// holds a caller's key, and only a bounded number of routes have series.
// docs/metrics.md lists the metrics, and deploy/ has alerts and a Grafana
// dashboard for them.
package adaptiveprom

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/adaptived/adaptived/adaptive"
)

// NewCollector returns the metrics of l, whose names start with adaptived_. To
// put several limiters in one registry, give each a label of its own with
// [prometheus.WrapRegistererWith].
func NewCollector(l *adaptive.Limiter) prometheus.Collector { return newCollector(l.Status) }

type collector struct {
	status  func() adaptive.Status
	routes  *routeSelection
	metrics []metric
}

func newCollector(status func() adaptive.Status) *collector {
	return &collector{status, &routeSelection{chosen: map[string]routeUse{}}, slices.Concat(
		callMetrics(), durationMetrics(), ruleMetrics(), routeMetrics(), loopMetrics(), destinationMetrics(),
		signalMetrics(), settingMetrics(), policyMetrics(), breakerMetrics(), storeMetrics(),
	)}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range c.metrics {
		out <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := newSnapshot(c.status())
	s.routes = c.routes.choose(s.Routes)
	for _, f := range c.metrics {
		f.collect(s, out)
	}
}

// snapshot is what one scrape reads.
type snapshot struct {
	adaptive.Status
	// resources holds the isolated resources by their label.
	resources map[string]*adaptive.PoolStatus
	// routes holds the routes that have series, by their label.
	routes map[string]*route
	// destinations may be named by callers, so they are only ever summed.
	destinations []*adaptive.PoolStatus
}

func newSnapshot(status adaptive.Status) *snapshot {
	s := &snapshot{Status: status, resources: map[string]*adaptive.PoolStatus{}}
	for i := range s.Isolated {
		if p := &s.Isolated[i]; p.Outgoing {
			s.destinations = append(s.destinations, p)
		} else {
			s.resources[labelValue(p.Name)] = p
		}
	}
	return s
}
