# Has the ingress gateway of Istio 1.25 or later ask the daemons of istio-adaptived.yaml
# about every request.
#
# Behind a load balancer, set the gateway's numTrustedProxies, or all clients have one address.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: adaptived
  namespace: istio-system
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter: {name: envoy.filters.http.router}
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: edge
            timeout: 0.1s
            # While adaptived is down, false lets every request through and true answers 500.
            failure_mode_deny: false
            rate_limited_as_resource_exhausted: true
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc:
                  cluster_name: outbound|7073||adaptived.adaptived.svc.cluster.local
                  authority: adaptived.adaptived.svc.cluster.local
    - applyTo: VIRTUAL_HOST
      match:
        context: GATEWAY
      patch:
        operation: MERGE
        value:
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
