package identify

// IsProbe reports whether a request is a health check, which is exempt unless the
// policy names its path. The paths are as for [AppendAliases].
//
// It takes only the exact spelling. A router may send /x/../healthz,
// /%68ealthz or a POST to real work, which must not escape the limit.
func IsProbe(method, decodedPath, sentPath string) bool {
	switch decodedPath {
	case "/healthz", "/livez", "/readyz":
		return sentPath == "" && (method == "GET" || method == "HEAD" || method == "OPTIONS")
	}
	return false
}
