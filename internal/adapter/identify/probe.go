package identify

import "github.com/adaptived/adaptived/adaptive"

// IsProbe reports whether a request looks like a health check, for [ExemptsProbe].
// The paths are as for [AppendAliases].
//
// It takes only the exact spelling. A router may send /x/../healthz,
// /%68ealthz or a POST to real work, and /ping and /status often are real work.
func IsProbe(method, decodedPath, sentPath string) bool {
	switch decodedPath {
	case "/healthz", "/livez", "/readyz", "/startupz", "/health", "/healthy", "/healthcheck", "/health-check", "/health_check",
		"/health/live", "/health/ready", "/health/started", "/health/liveness", "/health/readiness", "/healthz/live", "/healthz/ready",
		"/live", "/ready", "/liveness", "/readiness", "/up", "/-/healthy", "/-/ready", "/_health", "/_healthz", "/_ah/health",
		"/actuator/health", "/actuator/health/liveness", "/actuator/health/readiness",
		"/q/health", "/q/health/live", "/q/health/ready", "/q/health/started":
		return sentPath == "" && (method == "GET" || method == "HEAD" || method == "OPTIONS")
	}
	return IsGRPCProbe(decodedPath) && sentPath == "" && method == "POST"
}

// IsGRPCProbe reports whether a full method is one of the gRPC health service.
func IsGRPCProbe(method string) bool {
	return method == "/grpc.health.v1.Health/Check" || method == "/grpc.health.v1.Health/Watch" || method == "/grpc.health.v1.Health/List"
}

// ExemptsProbe reports whether a health check skips l. Its pace is that of the
// client's address, since a client can make up any number of keys.
func ExemptsProbe(l *adaptive.Limiter, call Call, headers Headers) bool {
	how := l.Identify()
	forwardedFor := headers(addressHeader(how))
	peer, trusted := call.peer(how)
	switch {
	case trusted:
		return l.ExemptsProbe(call.Path, client(how, peer, forwardedFor).key())
	case len(forwardedFor) > 0:
		// What an unlisted balancer passes on must not use up the pace of its own checks.
		return l.ExemptsProbe(call.Path, "via "+peer.key())
	}
	return l.ExemptsProbe(call.Path, peer.key())
}
