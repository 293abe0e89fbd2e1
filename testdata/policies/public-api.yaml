# Plans for a public API. docs/plans.md goes through it.
keys: {file: public-api-keys.csv}

identify:
  key: {header: Authorization}

refusal:
  headers: {Access-Control-Allow-Origin: "*"}

rules:
  - name: monthly
    match: {resource: /v1/*}
    per: [key]
    limit: 100/day # for callers with no key
    zone: Europe/Berlin
    counts: calls
    refund: [5xx]
    refusal: {content_type: application/json, body: '{"error":"quota_exceeded"}'}
    overrides:
      - {match: {labels: {customer: acme}}, when: {until: 2030-02-01}, limit: 5000/month}
      - {match: {labels: {plan: free}}, limit: 1000/month}
      - {match: {labels: {plan: pro}}, limit: 100000/month}

  - name: writes
    match: {resource: "/v1/notes/{id}", method: [PUT, DELETE]}
    per: [key]
    limit: 10/m
    counts: calls

  - name: failed-logins
    match: {resource: POST /login}
    per: [address]
    limit: 5/10m
    refund: [2xx, 3xx]
    overrides:
      - {match: {address: 172.16.0.0/12}, limit: unlimited}

  - name: tokens
    match: {resource: POST /v1/chat/completions}
    per: [key]
    limit: 10000/m
    burst: 10000
    counts: tokens
