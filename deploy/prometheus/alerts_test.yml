# promtool test rules alerts_test.yml
# Series have one sample a minute, so 0+600x30 is ten calls a second for half an hour.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy and healthy service
    interval: 1m
    input_series:
      - {series: 'up{job="adaptived"}', values: 1x30}
      - {series: 'up{job="other"}', values: 0x30}
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0+60000x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="overload",priority="low"}', values: 0+300x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="rule",priority="normal"}', values: 0+3000x30}
      - {series: 'adaptived_completed_total{outcome="success"}', values: 0+48000x30}
      - {series: 'adaptived_completed_total{outcome="failure"}', values: 0+2000x30}
      - {series: 'adaptived_completed_total{outcome="ignored"}', values: 0+10000x30}
      - {series: 'adaptived_latency_seconds_bucket{le="1"}', values: 0+59700x30}
      - {series: 'adaptived_latency_seconds_bucket{le="2"}', values: 0+60000x30}
      - {series: 'adaptived_latency_seconds_bucket{le="+Inf"}', values: 0+60000x30}
      - {series: adaptived_latency_seconds_count, values: 0+60000x30}
      - {series: adaptived_no_load_latency_seconds, values: 0.01x30}
      - {series: 'adaptived_breakers{state="open"}', values: 1x30} # for one key
      - {series: 'adaptived_breakers_all_keys{state="open"}', values: 0x30}
      - {series: adaptived_signals_up, values: 1x9 0 0 1x18} # the watched process restarts
      - {series: adaptived_redis_up, values: 1x30}
      - {series: adaptived_policy_last_reload_successful, values: 1x30}
      - {series: adaptived_keys_overflowed_total, values: 7x30}
      - {series: adaptived_keys_evicted_total, values: 7x30}
      - {series: adaptived_leases_expired_total, values: 0+1x30}
      - {series: adaptived_leases_overflowed_total, values: 0x30}
    promql_expr_test: &neverFires
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: an idle service
    interval: 1m
    input_series:
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="overload",priority="normal"}', values: 0x30}
      - {series: 'adaptived_completed_total{outcome="success"}', values: 0x30}
      - {series: 'adaptived_completed_total{outcome="failure"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{le="2"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{le="+Inf"}', values: 0x30}
      - {series: adaptived_latency_seconds_count, values: 0x30}
      - {series: 'adaptived_breakers_all_keys{state="half-open"}', values: 1x30} # no call has come to try it
    promql_expr_test: *neverFires

  - name: a few calls at night, which all go wrong
    interval: 1m
    input_series:
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0+5x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="overload",priority="normal"}', values: 0+5x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="rule",priority="normal"}', values: 0+5x30}
      - {series: 'adaptived_completed_total{outcome="success"}', values: 0x30}
      - {series: 'adaptived_completed_total{outcome="failure"}', values: 0+5x30}
      - {series: 'adaptived_latency_seconds_bucket{le="1"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{le="2"}', values: 0+5x30}
      - {series: 'adaptived_latency_seconds_bucket{le="+Inf"}', values: 0+5x30}
      - {series: adaptived_latency_seconds_count, values: 0+5x30}
    promql_expr_test: *neverFires

  - name: observe mode refuses nobody
    interval: 1m
    input_series:
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0+6000x30}
      - {series: 'adaptived_decisions_total{result="observe",reason="overload",priority="normal"}', values: 0+5000x30}
      - {series: 'adaptived_decisions_total{result="observe",reason="rule",priority="normal"}', values: 0+5000x30}
    promql_expr_test: *neverFires

  - name: trouble that lasts a minute
    interval: 1m
    input_series:
      - {series: 'up{job="adaptived"}', values: 1x9 0 1x19}
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0+6000x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="overload",priority="normal"}', values: 0x9 90000x20}
      - {series: 'adaptived_decisions_total{result="refuse",reason="rule",priority="normal"}', values: 0x9 90000x20}
      - {series: 'adaptived_completed_total{outcome="success"}', values: 0+600x30}
      - {series: 'adaptived_completed_total{outcome="failure"}', values: 0x9 5000x20}
      - {series: 'adaptived_breakers_all_keys{state="open"}', values: 0x9 1 0x19}
      - {series: adaptived_redis_up, values: 1x9 0 1x19}
      - {series: adaptived_policy_last_reload_successful, values: 1x9 0 1x19}
      - {series: adaptived_keys_overflowed_total, values: 0x9 900x20}
      - {series: adaptived_keys_evicted_total, values: 0x30}
    promql_expr_test: *neverFires

  - name: two limiters in one process, of which one is overloaded
    interval: 1m
    input_series:
      - {series: 'adaptived_decisions_total{limiter="a",result="allow",reason="none",priority="high"}', values: 0+2400x30}
      - {series: 'adaptived_decisions_total{limiter="a",result="refuse",reason="overload",priority="low"}', values: 0+3000x30}
      - {series: 'adaptived_decisions_total{limiter="a",result="degrade",reason="overload",priority="normal"}', values: 0+600x30}
      - {series: 'adaptived_decisions_total{limiter="b",result="allow",reason="none",priority="normal"}', values: 0+900000x30}
      - {series: 'adaptived_decisions_total{limiter="b",result="refuse",reason="overload",priority="normal"}', values: 0x30}
    alert_rule_test:
      - alertname: AdaptivedShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {limiter: a, severity: warning}
            exp_annotations: {summary: "60% of calls are shed as overload. Read the cause and the routes in /status, then add capacity or fix what slowed the service."}
      - alertname: AdaptivedPassRateLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {limiter: a, severity: critical}
            exp_annotations: {summary: "Only 40% of calls pass. See adaptived_refused_total for the reason; if a policy or a tuning just changed, undo it."}
      - {alertname: AdaptivedRulesLimiting, eval_time: 30m, exp_alerts: []}

  - name: a caller over its quota
    interval: 1m
    input_series:
      - {series: 'adaptived_decisions_total{result="allow",reason="none",priority="normal"}', values: 0+4800x30}
      - {series: 'adaptived_decisions_total{result="refuse",reason="rule",priority="normal"}', values: 0+1200x30}
    alert_rule_test:
      - alertname: AdaptivedRulesLimiting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Rules refuse 20% of calls. Find the rule and the keys in /status, then raise the quota or slow the caller."}
      - {alertname: AdaptivedShedding, eval_time: 20m, exp_alerts: []}
      - {alertname: AdaptivedPassRateLow, eval_time: 20m, exp_alerts: []}

  - name: three slow services, of which one is slow by nature
    interval: 1m
    input_series:
      - {series: 'adaptived_latency_seconds_bucket{instance="slowed",le="1"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="slowed",le="2"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="slowed",le="+Inf"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_count{instance="slowed"}', values: 0+600x30}
      - {series: 'adaptived_no_load_latency_seconds{instance="slowed"}', values: 0.05x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="unmeasured",le="1"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="unmeasured",le="2"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="unmeasured",le="+Inf"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_count{instance="unmeasured"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="natural",le="1"}', values: 0x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="natural",le="2"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_bucket{instance="natural",le="+Inf"}', values: 0+600x30}
      - {series: 'adaptived_latency_seconds_count{instance="natural"}', values: 0+600x30}
      - {series: 'adaptived_no_load_latency_seconds{instance="natural"}', values: 1.5x30}
    alert_rule_test:
      - alertname: AdaptivedLatencyHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: slowed, severity: warning}
            exp_annotations: &slow {summary: "The p99 latency of admitted calls is 1.99s. Look for a slow dependency or route, and check that the mode is not observe."}
          - exp_labels: {instance: unmeasured, severity: warning}
            exp_annotations: *slow

  - name: a service that fails
    interval: 1m
    input_series:
      - {series: 'adaptived_completed_total{outcome="success"}', values: 0+540x30}
      - {series: 'adaptived_completed_total{outcome="failure"}', values: 0+60x30}
      - {series: 'adaptived_completed_total{outcome="ignored"}', values: 0+600x30}
      - {series: 'adaptived_breakers_all_keys{state="open"}', values: 1 0 1 0 1 0 1 0 1 0 1 0x19}
    alert_rule_test:
      - alertname: AdaptivedSuccessRateLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Only 90% of admitted calls succeed. The service itself fails: check its log, its dependencies and its last release."}
      - alertname: AdaptivedBreakerOpen
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, state: open}
            exp_annotations: {summary: "A breaker keeps opening for every caller. Find the route under breakers in /status, and fix what it depends on."}
      - {alertname: AdaptivedBreakerOpen, eval_time: 13m, exp_alerts: []}

  - name: the limiter's own troubles
    interval: 1m
    input_series:
      - {series: 'up{job="adaptived"}', values: 0x30}
      - {series: adaptived_redis_up, values: 0x30}
      - {series: adaptived_policy_last_reload_successful, values: 0x30}
      - {series: 'adaptived_keys_overflowed_total{instance="pools"}', values: 0+60x30}
      - {series: 'adaptived_keys_evicted_total{instance="pools"}', values: 0x30}
      - {series: 'adaptived_keys_overflowed_total{instance="forgets"}', values: 0x30}
      - {series: 'adaptived_keys_evicted_total{instance="forgets"}', values: 0+60x30}
      - {series: adaptived_leases_expired_total, values: 0+60x30}
      - {series: adaptived_leases_overflowed_total, values: 0x30}
    alert_rule_test:
      - alertname: AdaptivedDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: adaptived, severity: critical}
            exp_annotations: {summary: "The daemon does not answer, so calls pass unlimited or fail. Read its log and restart it."}
      - alertname: AdaptivedRedisDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Redis is out of reach, so this node decides shared rules alone. Read redis.error in /status, and restore the server or the route to it."}
      - alertname: AdaptivedReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The old policy stays in force, and a restart would fail. Run adaptived check on the file, and fix it."}
      - alertname: AdaptivedKeysOverflowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: pools, severity: warning}
            exp_annotations: &full {summary: "The table of keys is full, so quotas are forgotten or pooled. Raise --max-keys, or stop the flood of new keys."}
          - exp_labels: {instance: forgets, severity: warning}
            exp_annotations: *full
      - alertname: AdaptivedLeasesLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Leases expire or run out. Make every caller report to /done, or raise --lease-timeout or --max-leases."}

  - name: a watched process that is gone
    interval: 1m
    input_series:
      - {series: 'adaptived_signals_up{instance="gone"}', values: 1x4 0x9 1x15}
      - {series: 'adaptived_signals_up{instance="crashing"}', values: 1 0 0 0 1 0 0 0 0 1 0 0 0 0 0 1x14}
    alert_rule_test:
      - alertname: AdaptivedSignalMissing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: gone, severity: warning}
            exp_annotations: &blind {summary: "CPU, memory or threads cannot be read, so they cause no shedding, and calls without a lease may be unprotected. Read signal_error in /status, and check that the watched process runs."}
          - exp_labels: {instance: crashing, severity: warning}
            exp_annotations: *blind
      - {alertname: AdaptivedSignalMissing, eval_time: 18m, exp_alerts: []}
