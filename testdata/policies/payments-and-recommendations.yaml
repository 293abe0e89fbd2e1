# yaml-language-server: $schema=../../docs/policy.schema.json
# A payment is done properly or refused. A recommendation can always be replaced
# by an empty list.
rules:
  - name: payments
    match: {resource: /pay/*}
    per: [key]
    limit: 3/10s

  - name: recommendations
    match: {resource: /recommend*}
    limit: 200/s

resources:
  - match: /pay/*
    mode: strict     # always limited, never degraded
    priority: high
    isolate: true    # the payment provider has a capacity of its own
    breaker: {failure_ratio: 0.2, min_requests: 10, open_for: 10s}

  - match: /recommend*
    mode: lenient    # whatever turns a call away, it gets the fallback
    priority: low    # shed first
    fallback: {status: 200, content_type: application/json, body: "[]"}
