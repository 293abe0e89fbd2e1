# yaml-language-server: $schema=../../docs/policy.schema.json
# Each plan has a limit for the minute and one for the day. A caller with no
# plan is on the free one, and what a key has spent follows it to another plan.
identify:
  key: {header: X-Api-Key}
  # Your gateway must set this header, and drop the client's own.
  labels: {plan: {header: X-Plan}}

x-exempt: &exempt
  match: {key: [monitoring, partner-1]}
  limit: unlimited

rules:
  - name: per-minute
    per: [key]
    limit: 10/m
    overrides:
      - *exempt
      - {match: {labels: {plan: paid}}, limit: 100/m}

  - name: per-day
    per: [key]
    algorithm: fixed_window   # begins again at midnight, UTC
    limit: 100/day
    overrides:
      - *exempt
      - {match: {labels: {plan: paid}}, limit: 5000/day}
