package adaptiveprom

import (
	"slices"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

type loop = adaptive.LoopStatus

func loopMetrics() []metric {
	return slices.Concat(
		loopGauge("max_success_qps", "The highest recent rate of successes.", func(l *loop) float64 { return l.MaxSuccessQPS }),
		loopGauge("threshold_qps", "The rate limit before the brake.", func(l *loop) float64 { return l.Threshold }),
		loopGauge("brake_ratio", "The factor, above 0 and at most 1, by which pressure lowers the threshold.", func(l *loop) float64 { return l.Brake }),
		loopGauge("rate_qps", "The rate limit: threshold times brake.", func(l *loop) float64 { return l.Rate }),
		loopGauge("concurrency_limit", "The most calls in flight while enforcing.", func(l *loop) int { return l.ConcurrencyLimit }),
		loopGauge("in_flight", "Admitted calls that have yet to report back.", func(l *loop) int { return l.InFlight }),
		loopGauge("enforcing", "1 while the rate and concurrency limits bind.", func(l *loop) float64 { return oneIf(l.Enforcing) }),
		loopGauge("shedding", "1 if a call was shed in the last two seconds.", func(l *loop) float64 { return oneIf(l.Shedding) }),
		loopGauges("enforcing_cause", "Why the limits bind, as 1.", func(l *loop, emit emit) {
			if l.Cause != "" {
				emit(1, l.Cause)
			}
		}, "cause"),
		loopGauges("no_load_latency_seconds", "How long a call takes when none queues.", func(l *loop, emit emit) {
			if l.NoLoadLatency > 0 {
				emit(l.NoLoadLatency)
			}
		}),
		[]metric{
			resourceCounter("admitted_total", "Calls admitted.", func(p *adaptive.PoolStatus) uint64 { return p.Admitted }),
			resourceCounter("shed_total", "Calls shed.", func(p *adaptive.PoolStatus) uint64 { return p.Shed }),
		},
	)
}

const isolatedPrefix, isolatedHelp = "isolated_", " For each isolated resource."

// loopGauges makes one metric for the process's loop and another for the isolated
// resources, so that a query on the first needs no label to leave them out.
func loopGauges(name, help string, read func(*loop, emit), labels ...string) []metric {
	return []metric{
		gauges(describe(name, help, labels...), func(s *snapshot, emit emit) { read(&s.LoopStatus, emit) }),
		gauges(describe(isolatedPrefix+name, help+isolatedHelp, append(labels, "resource")...), func(s *snapshot, emit emit) {
			for resource, p := range s.resources {
				read(&p.LoopStatus, func(value float64, labelValues ...string) { emit(value, append(labelValues, resource)...) })
			}
		}),
	}
}

func loopGauge[T int | float64](name, help string, read func(*loop) T) []metric {
	return loopGauges(name, help, func(l *loop, emit emit) { emit(float64(read(l))) })
}

func resourceCounter(name, help string, read func(*adaptive.PoolStatus) uint64) metric {
	return counters(describe(isolatedPrefix+name, help+isolatedHelp, "resource"), func(s *snapshot, emit emit) {
		for resource, p := range s.resources {
			emit(float64(read(p)), resource)
		}
	})
}

// destinationMetrics has no counter: a sum would fall when a destination is forgotten.
func destinationMetrics() []metric {
	sum := func(name, help string, read func(*loop) float64) metric {
		return gauge(name, help, func(s *snapshot) (total float64) {
			for _, p := range s.destinations {
				total += read(&p.LoopStatus)
			}
			return total
		})
	}
	return []metric{
		gauge("destinations", "Destinations of outgoing calls that have a loop.", func(s *snapshot) int { return len(s.destinations) }),
		sum("destinations_enforcing", "Destinations whose limits bind.", func(l *loop) float64 { return oneIf(l.Enforcing) }),
		sum("destinations_shedding", "Destinations that shed a call in the last two seconds.", func(l *loop) float64 { return oneIf(l.Shedding) }),
		sum("destinations_in_flight", "Outgoing calls that have yet to report back.", func(l *loop) float64 { return float64(l.InFlight) }),
	}
}

func signalMetrics() []metric {
	signal := func(name, help string, read func(*snapshot) signals.Value) metric {
		return gauges(describe(name, help), func(s *snapshot, emit emit) {
			if value := read(s); value.Known {
				emit(value.Value)
			}
		})
	}
	return []metric{
		signal("cpu_ratio", "The share in use of the watched CPU limit.", func(s *snapshot) signals.Value { return s.CPU }),
		signal("memory_ratio", "The share in use of the watched memory limit.", func(s *snapshot) signals.Value { return s.Memory }),
		signal("memory_ahead_ratio", "That share as it will be at the next garbage collection.", func(s *snapshot) signals.Value { return s.MemoryAhead }),
		signal("goroutines", "The watched goroutines, or the threads of another process.", func(s *snapshot) signals.Value { return s.Goroutines }),
		gauge("signals_up", "0 while a load signal that should be there cannot be read.", func(s *snapshot) float64 { return oneIf(s.SignalError == "") }),
		gauges(describe("signal_max", "The value of each signal above which the brake may act.", "signal"), func(s *snapshot, emit emit) {
			if s.Unattributed {
				return
			}
			emit(s.MaxCPU, "cpu")
			emit(s.MaxMemory, "memory")
			emit(s.MaxGoroutines, "goroutines")
		}),
	}
}
