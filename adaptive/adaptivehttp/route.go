package adaptivehttp

import (
	"net/http"
	"strings"

	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// routeOf returns the route that WithRequest or net/http's router has named, or ""
// to have it learned.
func (h *handler) routeOf(r *http.Request, resource string) string {
	// A client can write a placeholder too, so one counts only if the path has none.
	if h.describe != nil && hasPlaceholder(resource) && !hasPlaceholder(r.URL.Path) {
		return resource
	}
	pattern := r.Pattern
	// For CONNECT, a mux may give the path of a redirect in place of a pattern.
	if h.mux != nil && r.Method != http.MethodConnect {
		_, pattern = h.mux.Handler(r)
	}
	// A pattern that ends in a slash takes a whole subtree, and knows nothing of the routes in it.
	start := strings.IndexByte(pattern, '/')
	if start < 0 || strings.HasSuffix(pattern, "/") {
		return ""
	}
	return identify.CutResource(strings.TrimSuffix(pattern[start:], "{$}"))
}

// hasPlaceholder knows those of net/http, chi, gin and echo.
func hasPlaceholder(path string) bool {
	return strings.Contains(path, "{") || strings.Contains(path, "/:") || strings.Contains(path, "/*")
}
