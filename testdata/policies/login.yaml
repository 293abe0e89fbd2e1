# yaml-language-server: $schema=../../docs/policy.schema.json
# Five attempts to log in a minute, for each address. With no header named for
# the key, the key is the client's address, and an IPv6 client's is its /64.
identify:
  trusted_proxies: [10.0.0.0/8]   # only these may name the client in X-Forwarded-For

rules:
  - name: login
    match: {resource: /login}
    per: [key]
    limit: 5/m   # a sliding window, so the turn of a minute gives no second five
