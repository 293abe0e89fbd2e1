# yaml-language-server: $schema=../../docs/policy.schema.json
# A limit for the whole service, and one for each user. Past either, a VIP gets
# a cheaper answer where others are refused. A call that one rule refuses
# uses up nothing in the other.
identify:
  key: {header: X-User-Id}
  # Your gateway must set these headers, and drop the client's own.
  labels: {tier: {header: X-Tier}}

rules:
  - name: global
    limit: 1000/s
    overrides:
      # With no limit of its own, the override shares the rule's quota.
      - {match: {labels: {tier: vip}}, on_limit: degrade}

  - name: per-user
    per: [key]
    limit: 10/s
    burst: 20
    overrides:
      - {match: {labels: {tier: vip}}, limit: 100/s, on_limit: degrade}

resources:
  - match: /feed*
    fallback: {content_type: application/json, body: '{"items": [], "stale": true}'}
