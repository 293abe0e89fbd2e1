# Envoy 1.33 or later on :8080, in front of a service on :3000, asking adaptived's rate limit service.
#
#   adaptived --grpc-listen 127.0.0.1:7073 --policy policy.yaml
#   envoy -c envoy.yaml
static_resources:
  listeners:
    - name: front
      address: {socket_address: {address: 0.0.0.0, port_value: 8080}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: front
                # Without this a client chooses its own address by X-Forwarded-For.
                use_remote_address: true
                # The number of load balancers in front of Envoy that append to that header.
                xff_num_trusted_hops: 0
                route_config:
                  virtual_hosts:
                    - name: service
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: service}}
                      # Envoy honors a hits_addend beside actions only here, not in the host's own rate_limits.
                      typed_per_filter_config:
                        envoy.filters.http.ratelimit:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                          rate_limits:
                            # Sent for every request.
                            - actions:
                                - remote_address: {}
                                - request_headers: {header_name: ":path", descriptor_key: resource}
                                - request_headers: {header_name: ":method", descriptor_key: method}
                                - request_headers: {header_name: access-control-request-method, descriptor_key: preflight, skip_if_absent: true}
                            # Sent only if the request has the header.
                            - actions:
                                - request_headers: {header_name: x-api-key, descriptor_key: api_key}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: edge
                      timeout: 0.1s
                      # While adaptived is down, false lets every request through and true answers 500.
                      failure_mode_deny: false
                      rate_limited_as_resource_exhausted: true
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: {envoy_grpc: {cluster_name: adaptived}}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: service
      connect_timeout: 1s
      load_assignment:
        cluster_name: service
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3000}}}
    - name: adaptived
      connect_timeout: 1s
      # Past these a call fails and its request goes through. The default is 1,024.
      circuit_breakers:
        thresholds: [{max_requests: 20000, max_pending_requests: 20000}]
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment:
        cluster_name: adaptived
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 7073}}}
