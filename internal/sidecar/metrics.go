package sidecar

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/signals"
)

// collector turns one status into metrics at each scrape, so decisions pay
// nothing for them. No label's value comes from a caller.
type collector struct{ status func() status }

// Describe sends nothing, which tells the registry that metrics come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, m := c.status(), scrape(out)

	m.gauges("mode", "The mode in use, as 1.", "mode", series{s.Mode.String(): 1})
	m.gauge("alpha", "Alpha in threshold = beta * max_success_qps / alpha.", s.Alpha)
	m.gauge("beta", "Beta in threshold = beta * max_success_qps / alpha.", s.Beta)
	m.gauge("max_success_qps", "The highest recent rate of successes.", s.MaxSuccessQPS)
	m.gauge("threshold_qps", "The rate limit before the brake.", s.Threshold)
	m.gauge("brake_ratio", "The factor, above 0 and at most 1, by which pressure lowers the threshold.", s.Brake)
	m.gauge("rate_qps", "The rate limit: threshold times brake.", s.Rate)
	m.gauge("concurrency_limit", "The most calls in flight while enforcing.", float64(s.ConcurrencyLimit))
	m.gauge("in_flight", "Admitted calls that have yet to report back.", float64(s.InFlight))
	m.gauge("enforcing", "1 while the rate and concurrency limits bind.", oneIf(s.Enforcing))
	m.gauge("shedding", "1 if a call was shed in the last two seconds.", oneIf(s.Shedding))
	if s.Cause != "" {
		m.gauges("enforcing_cause", "Why the limits bind, as 1.", "cause", series{s.Cause: 1})
	}
	m.gaugeIfKnown("no_load_latency_seconds", "How long a call takes when none queues.",
		signals.Value{Value: s.NoLoadLatency, Known: s.NoLoadLatency > 0})
	m.gaugeIfKnown("cpu_ratio", "The share in use of the watched CPU allowance.", s.CPU)
	m.gaugeIfKnown("memory_ratio", "The share in use of the watched memory limit.", s.Memory)
	m.gaugeIfKnown("goroutines", "The watched threads, which stand in for goroutines.", s.Goroutines)

	m.counter("admitted_total", "Calls admitted.", s.Calls.Admitted)
	m.counters("refused_total", "Calls turned away, or in observe mode those that would have been.", "reason",
		series{"rule": float64(s.Calls.Limited), "overload": float64(s.Calls.Shed), "breaker": float64(s.Calls.CutOff)})
	m.counters("completed_total", "Admitted calls that have ended.", "outcome",
		series{"success": float64(s.Calls.Succeeded), "failure": float64(s.Calls.Failed), "ignored": float64(s.Calls.Ignored)})

	tripped := series{breaker.Open.String(): 0, breaker.HalfOpen.String(): 0}
	for _, b := range s.Breakers {
		tripped[b.State.String()]++
	}
	m.gauges("breakers", "Resources whose breaker is not closed.", "state", tripped)

	m.gauge("leases", "Leases held.", float64(s.Leases.Held))
	m.gauge("leases_limit", "The most leases held at once.", float64(s.Leases.Limit))
	m.counter("leases_expired_total", "Leases that ended with no call to /done.", s.Leases.Expired)
	m.counter("leases_overflowed_total", "Calls that wanted a lease when every one was held.", s.Leases.Overflowed)

	m.policy(&s.Status)
}

func (m scrape) policy(s *adaptive.Status) {
	m.gauge("policy_rules", "Rules in the policy in force.", float64(s.Policy.Rules))
	m.counter("policy_reloads_total", "Loads of the policy that succeeded.", s.Policy.Reloads)
	m.counter("policy_reload_failures_total", "Loads of the policy that failed, and left the old one in force.", s.Policy.Failures)
	m.gauge("policy_last_reload_successful", "0 from a failed load of the policy until the next good one.", oneIf(s.Policy.Error == ""))

	m.gauge("keys", "Quotas held for keys.", float64(s.Keys.Held))
	m.gauge("keys_limit", "The most quotas held for keys.", float64(s.Keys.Limit))
	m.counter("keys_evicted_total", "Keys dropped, with what they had spent, to make room.", s.Keys.Evicted)
	m.counter("keys_overflowed_total", "Calls that used an overflow quota because no key could be dropped.", s.Keys.Overflowed)
	m.gauge("waiting", "Calls that wait for a rule.", float64(s.Waiting))

	calls := describe("rule_calls_total", "Calls that each rule matched, by what it did with them.", "rule", "result")
	waits := describe("rule_waits_total", "Calls that each rule made wait.", "rule")
	for _, r := range s.Rules {
		m.send(calls, prometheus.CounterValue, float64(r.Passed), r.Name, "passed")
		m.send(calls, prometheus.CounterValue, float64(r.Refused), r.Name, "refused")
		m.send(calls, prometheus.CounterValue, float64(r.Degraded), r.Name, "degraded")
		m.send(calls, prometheus.CounterValue, float64(r.Shadowed), r.Name, "shadowed")
		m.send(waits, prometheus.CounterValue, float64(r.Waited), r.Name)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

type (
	scrape chan<- prometheus.Metric
	// series holds a figure for each value of one label.
	series map[string]float64
)

func (m scrape) gauge(name, help string, value float64) {
	m.send(describe(name, help), prometheus.GaugeValue, value)
}

func (m scrape) gaugeIfKnown(name, help string, value signals.Value) {
	if value.Known {
		m.gauge(name, help, value.Value)
	}
}

func (m scrape) counter(name, help string, value uint64) {
	m.send(describe(name, help), prometheus.CounterValue, float64(value))
}

func (m scrape) gauges(name, help, label string, values series) {
	m.sendEach(prometheus.GaugeValue, name, help, label, values)
}

func (m scrape) counters(name, help, label string, values series) {
	m.sendEach(prometheus.CounterValue, name, help, label, values)
}

func (m scrape) sendEach(kind prometheus.ValueType, name, help, label string, values series) {
	for labelValue, value := range values {
		m.send(describe(name, help, label), kind, value, labelValue)
	}
}

func (m scrape) send(metric *prometheus.Desc, kind prometheus.ValueType, value float64, labelValues ...string) {
	m <- prometheus.MustNewConstMetric(metric, kind, value, labelValues...)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("adaptived_"+name, help, labels, nil)
}
