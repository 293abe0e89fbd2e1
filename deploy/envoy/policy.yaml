# Rules for the Envoy files beside this one.
#
# Each descriptor is matched by itself, so every rule asks for something that only
# one of them has. A rule with no match would be charged once for each.

# Only /auth reads this. The rate limit service gets the label from Envoy.
identify:
  labels: {api_key: {header: X-Api-Key}}

rules:
  - name: per-address
    match: {resource: /*}
    per: [key]
    limit: 100/s
    burst: 200

  - name: login
    match: {resource: /login}
    per: [key]
    limit: 5/m

  - name: per-api-key
    match: {labels: {api_key: "*"}}
    per: [labels.api_key]
    limit: 1000/h
