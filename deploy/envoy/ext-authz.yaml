# Envoy on :8080, in front of a service on :3000, asking adaptived's /auth.
# The policy's identify section reads the request, as it does for any other gateway.
#
#   adaptived --policy policy.yaml
#   envoy -c ext-authz.yaml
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
                # Appends the client's address to X-Forwarded-For. Without it a client chooses its own.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: service
                      domains: ["*"]
                      routes:
                        - {match: {prefix: /}, route: {cluster: service}}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # While adaptived is down, true lets every request through and false answers status_on_error.
                      failure_mode_allow: true
                      status_on_error: {code: ServiceUnavailable}
                      # List the key and label headers that identify names, and never a
                      # priority header that a client can set.
                      allowed_headers:
                        patterns: [{exact: x-forwarded-for}, {exact: x-api-key}]
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:7070", cluster: adaptived, timeout: 2s}
                        path_prefix: /auth
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{exact: ratelimit}, {exact: ratelimit-policy}]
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
        thresholds: [{max_connections: 10000, max_requests: 10000, max_pending_requests: 10000}]
      load_assignment:
        cluster_name: adaptived
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 7070}}}
