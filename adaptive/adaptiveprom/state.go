package adaptiveprom

import "github.com/adaptived/adaptived/breaker"

func settingMetrics() []metric {
	return []metric{
		gauges(describe("mode", "The mode in use, as 1.", "mode"), func(s *snapshot, emit emit) { emit(1, s.Mode.String()) }),
		gauge("alpha", "Alpha in threshold = beta * max_success_qps / alpha.", func(s *snapshot) float64 { return s.Alpha }),
		gauge("beta", "Beta in threshold = beta * max_success_qps / alpha.", func(s *snapshot) float64 { return s.Beta }),
		gauge("tuning_active", "1 while live tuning overrides the settings.", func(s *snapshot) float64 { return oneIf(s.Tuning != nil) }),
		gauges(describe("tuning_end_timestamp_seconds", "When the live tuning ends, if it has a ttl."), func(s *snapshot, emit emit) {
			if s.Tuning != nil && !s.Tuning.Until.IsZero() {
				emit(float64(s.Tuning.Until.Unix()))
			}
		}),
	}
}

func policyMetrics() []metric {
	return []metric{
		gauge("policy_rules", "Rules in the policy in force.", func(s *snapshot) int { return s.Policy.Rules }),
		counter("policy_reloads_total", "Loads of the policy that succeeded.", func(s *snapshot) uint64 { return s.Policy.Reloads }),
		counter("policy_reload_failures_total", "Loads of the policy that failed, and left the old one in force.",
			func(s *snapshot) uint64 { return s.Policy.Failures }),
		gauge("policy_last_reload_successful", "0 from a failed load of the policy until the next good one.",
			func(s *snapshot) float64 { return oneIf(s.Policy.Error == "") }),

		gauge("keys", "Quotas held for keys.", func(s *snapshot) int { return s.Keys.Held }),
		gauge("keys_limit", "The most quotas held for keys.", func(s *snapshot) int { return s.Keys.Limit }),
		counter("keys_evicted_total", "Keys dropped, with what they had spent, for new ones.", func(s *snapshot) uint64 { return s.Keys.Evicted }),
		counter("keys_overflowed_total", "Calls that used an overflow quota because no key could be dropped.",
			func(s *snapshot) uint64 { return s.Keys.Overflowed }),
	}
}

// breakerMetrics only counts breakers, since a resource's name may be a caller's path.
func breakerMetrics() []metric {
	byState := func(name, help string, counts func(breaker.Status) bool) metric {
		return gauges(describe(name, help, "state"), func(s *snapshot, emit emit) {
			for _, state := range []breaker.State{breaker.Open, breaker.HalfOpen} {
				total := 0.0
				for _, b := range s.Breakers {
					total += oneIf(b.State == state && counts(b))
				}
				emit(total, state.String())
			}
		})
	}
	return []metric{
		byState("breakers", "Resources whose breaker is not closed.", func(breaker.Status) bool { return true }),
		byState("breakers_all_keys", "Resources whose breaker refuses every caller, and not only some keys.", func(b breaker.Status) bool { return b.AllKeys }),

		counters(describe("fallbacks_total", "Fallbacks, by whether they were within the limit on fallbacks.", "result"), func(s *snapshot, emit emit) {
			emit(float64(s.Fallbacks.Served), "served")
			emit(float64(s.Fallbacks.TurnedAway), "turned_away")
		}),
		gauge("fallbacks_in_flight", "Fallbacks that are running.", func(s *snapshot) int { return s.Fallbacks.InFlight }),
		gauge("fallbacks_limit", "The most fallbacks that run at once.", func(s *snapshot) int { return s.Fallbacks.Limit }),
	}
}

func storeMetrics() []metric {
	return onlyIf(func(s *snapshot) bool { return s.Store != nil },
		gauge("redis_up", "1 while quotas are being shared.", func(s *snapshot) float64 { return oneIf(s.Store.Up) }),
		gauge("redis_nodes", "The processes that share quotas, as last known.", func(s *snapshot) int { return s.Store.Nodes }),
		counter("redis_outages_total", "Times that Redis was lost.", func(s *snapshot) uint64 { return s.Store.Outages }),
		counter("redis_decided_alone_total", "Calls to shared rules that were decided without Redis.", func(s *snapshot) uint64 { return s.Store.DecidedAlone }),
	)
}
