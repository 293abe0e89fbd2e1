# Alerts for the daemon and for adaptiveprom. They keep every label that tells one
# limiter from another. A share counts only above one call a second, so that a few
# calls at night wake nobody. They need a scrape at least once a minute.
groups:
  - name: adaptived-calls
    rules:
      - alert: AdaptivedShedding
        expr: |
          sum without (result, reason, priority) (rate(adaptived_decisions_total{result=~"refuse|degrade", reason="overload"}[3m]))
            / (sum without (result, reason, priority) (rate(adaptived_decisions_total{result!="observe"}[3m])) > 1)
            > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are shed as overload. Read the cause and the routes in /status, then add capacity or fix what slowed the service."

      - alert: AdaptivedRulesLimiting
        expr: |
          sum without (result, reason, priority) (rate(adaptived_decisions_total{result=~"refuse|degrade", reason="rule"}[3m]))
            / (sum without (result, reason, priority) (rate(adaptived_decisions_total{result!="observe"}[3m])) > 1)
            > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Rules refuse {{ $value | humanizePercentage }} of calls. Find the rule and the keys in /status, then raise the quota or slow the caller."

      - alert: AdaptivedPassRateLow
        expr: |
          sum without (result, reason, priority) (rate(adaptived_decisions_total{result="allow"}[3m]))
            / (sum without (result, reason, priority) (rate(adaptived_decisions_total{result!="observe"}[3m])) > 1)
            < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of calls pass. See adaptived_refused_total for the reason; if a policy or a tuning just changed, undo it."

      # Put your own objective in place of the 1 after the quantile. The last line
      # spares a service that is as slow when it is idle.
      - alert: AdaptivedLatencyHigh
        expr: |
          histogram_quantile(0.99, rate(adaptived_latency_seconds_bucket[3m])) > 1
            and rate(adaptived_latency_seconds_count[3m]) > 1
            unless histogram_quantile(0.99, rate(adaptived_latency_seconds_bucket[3m])) < 10 * adaptived_no_load_latency_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 latency of admitted calls is {{ $value | humanizeDuration }}. Look for a slow dependency or route, and check that the mode is not observe."

      - alert: AdaptivedSuccessRateLow
        expr: |
          sum without (outcome) (rate(adaptived_completed_total{outcome="success"}[3m]))
            / (sum without (outcome) (rate(adaptived_completed_total{outcome=~"success|failure"}[3m])) > 1)
            < 0.95
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of admitted calls succeed. The service itself fails: check its log, its dependencies and its last release."

      # A breaker is half-open between trials, so one scrape may miss it.
      - alert: AdaptivedBreakerOpen
        expr: max_over_time(adaptived_breakers_all_keys{state="open"}[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "A breaker keeps opening for every caller. Find the route under breakers in /status, and fix what it depends on."

  - name: adaptived-itself
    rules:
      - alert: AdaptivedDown
        expr: up{job="adaptived"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon does not answer, so calls pass unlimited or fail. Read its log and restart it."

      # The mean also catches a watched process that is back only for moments.
      - alert: AdaptivedSignalMissing
        expr: avg_over_time(adaptived_signals_up[3m]) < 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "CPU, memory or threads cannot be read, so they cause no shedding, and calls without a lease may be unprotected. Read signal_error in /status, and check that the watched process runs."

      - alert: AdaptivedRedisDown
        expr: adaptived_redis_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Redis is out of reach, so this node decides shared rules alone. Read redis.error in /status, and restore the server or the route to it."

      - alert: AdaptivedReloadFailed
        expr: adaptived_policy_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The old policy stays in force, and a restart would fail. Run adaptived check on the file, and fix it."

      - alert: AdaptivedKeysOverflowing
        expr: rate(adaptived_keys_overflowed_total[3m]) + rate(adaptived_keys_evicted_total[3m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The table of keys is full, so quotas are forgotten or pooled. Raise --max-keys, or stop the flood of new keys."

      - alert: AdaptivedLeasesLost
        expr: rate(adaptived_leases_expired_total[3m]) + rate(adaptived_leases_overflowed_total[3m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Leases expire or run out. Make every caller report to /done, or raise --lease-timeout or --max-leases."
