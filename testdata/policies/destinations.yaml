# yaml-language-server: $schema=../../docs/policy.schema.json
# 5,000 calls a second to each destination, and fewer to two that are smaller.
rules:
  - name: per-destination
    per: [labels.destination]
    limit: 5000/s
    overrides:   # the first that fits applies
      - {match: {labels: {destination: reviews}}, limit: 1000/s}
      - {match: {labels: {destination: ratings}}, limit: 500/s}
