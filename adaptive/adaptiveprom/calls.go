package adaptiveprom

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/adaptived/adaptived/adaptive"
)

func callMetrics() []metric {
	return []metric{
		counters(describe("decisions_total", "Decisions. A call whose result is observe is also counted as allow.", "result", "reason", "priority"),
			func(s *snapshot, emit emit) {
				for _, d := range s.Decisions {
					emit(float64(d.Count), d.Result, cmp.Or(d.Reason, "none"), d.Priority.String())
				}
			}),
		counter("admitted_total", "Calls admitted.", func(s *snapshot) uint64 { return s.Calls.Admitted }),
		counters(describe("refused_total", "Calls refused, or in observe mode those that would have been.", "reason"),
			func(s *snapshot, emit emit) {
				emit(float64(s.Calls.Limited), "rule")
				emit(float64(s.Calls.Shed), "overload")
				emit(float64(s.Calls.CutOff), "breaker")
			}),
		counters(describe("completed_total", "Admitted calls that have ended.", "outcome"),
			func(s *snapshot, emit emit) {
				emit(float64(s.Calls.Succeeded), "success")
				emit(float64(s.Calls.Failed), "failure")
				emit(float64(s.Calls.Ignored), "ignored")
			}),
	}
}

func durationMetrics() []metric {
	latency := describe("latency_seconds", "How long admitted calls took; at high rates, a sample of them.")
	wait := describe("wait_seconds", "How long calls queued, for a slot under overload or for a rule.", "queue")
	return []metric{
		{latency, func(s *snapshot, out chan<- prometheus.Metric) { out <- histogram(latency, &s.Latency) }},
		{wait, func(s *snapshot, out chan<- prometheus.Metric) {
			out <- histogram(wait, &s.SlotWait, "place")
			out <- histogram(wait, &s.RuleWait, "rule")
		}},
	}
}

// histogram keeps every other bound, which leaves 1, 2 and 5 times each power of ten.
func histogram(desc *prometheus.Desc, h *adaptive.Histogram, labelValues ...string) prometheus.Metric {
	bounds, buckets, total := adaptive.HistogramBounds(), map[float64]uint64{}, uint64(0)
	for i, count := range h.Counts {
		if total += count; i < len(bounds) && i%2 == 0 {
			buckets[bounds[i].Seconds()] = total
		}
	}
	return prometheus.MustNewConstHistogram(desc, total, h.Seconds, buckets, labelValues...)
}

// In a policy of more rules than this, a rule's series appears with its first
// call. Most never move: few rules wait, shadow or degrade.
const mostRulesShownAtZero = 200

func ruleMetrics() []metric {
	emitCount := func(s *snapshot, emit emit, count uint64, labelValues ...string) {
		if count > 0 || len(s.Rules) <= mostRulesShownAtZero {
			emit(float64(count), labelValues...)
		}
	}
	return []metric{
		counters(describe("rule_calls_total", "Calls that each rule matched, by what it did with them.", "rule", "result"),
			func(s *snapshot, emit emit) {
				for _, r := range s.Rules {
					name := labelValue(r.Name)
					emitCount(s, emit, r.Passed, name, "passed")
					emitCount(s, emit, r.Refused, name, "refused")
					emitCount(s, emit, r.Degraded, name, "degraded")
					emitCount(s, emit, r.Shadowed, name, "shadowed")
				}
			}),
		counters(describe("rule_waits_total", "Calls that each rule made wait.", "rule"),
			func(s *snapshot, emit emit) {
				for _, r := range s.Rules {
					emitCount(s, emit, r.Waited, labelValue(r.Name))
				}
			}),
		gauge("waiting", "Calls that wait for a rule.", func(s *snapshot) int { return s.Waiting }),
	}
}
