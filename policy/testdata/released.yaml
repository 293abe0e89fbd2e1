# Every field of the first released format. Each later release must load this file to
# the same values, so never edit it: give new fields a file of their own.
adaptive: {mode: strict, alpha: 0.7, beta: 1.3, min_qps: 5, max_qps: 900}
identify:
  trusted_proxies: [10.0.0.0/8, 192.0.2.7, "fd00::1"]
  key: {header: X-Api-Key}
  priority: {header: X-Priority}
  labels: {region: {header: X-Region}}
rules:
  - name: 每个用户   # a comment
    match:
      resource: /api/*
      key: [a, b]
      priority: low
      labels: {plan: [free, trial]}
    per: [key, labels.region]
    algorithm: token_bucket
    limit: 100/s
    burst: 200
    on_limit: wait
    max_wait: 250ms
    shared: true
    on_outage: refuse
    overrides:
      - {match: {key: [partner-1, partner-2]}, limit: unlimited}
      - {match: {labels: {region: eu}}, limit: 50/s, burst: 7, on_limit: degrade}
      - {when: {days: [sat, sun], hours: "22:00-06:00", zone: Asia/Shanghai}, limit: 500/s}
resources:
  - match: /recommend*
    isolate: true
    mode: lenient
    priority: low
    breaker: {failure_ratio: 0.4, min_requests: 30, window: 9s, open_for: 6s, probe_timeout: 2s}
    fallback:
      status: 203
      content_type: application/json
      body: |
        []
  - {match: [/ping, /pong], exempt: true, breaker: off}
