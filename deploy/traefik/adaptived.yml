# Traefik asks adaptived about each request to a service on port 3000.
# It fails closed: while adaptived is down, clients get 500. See docs/gateways.md.

http:
  routers:
    service:
      rule: PathPrefix(`/`)
      middlewares: [drop-priority, adaptived]
      service: service
    # One upgrade to HTTP/2 would carry any number of calls past the limiter.
    # Begin this rule with the one above: the longer rule is tried first.
    service-h2c:
      rule: PathPrefix(`/`) && HeaderRegexp(`Upgrade`, `(?i)h2`)
      middlewares: [drop-upgrade, drop-priority, adaptived]
      service: service

  middlewares:
    drop-upgrade:
      headers:
        customRequestHeaders:
          Upgrade: ""
    drop-priority:
      headers:
        customRequestHeaders:
          X-Priority: ""
    adaptived:
      forwardAuth:
        address: http://127.0.0.1:7070/auth
        # Traefik then replaces each X-Forwarded header that the client sent.
        trustForwardHeader: false

  services:
    service:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
