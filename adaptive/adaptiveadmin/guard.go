package adaptiveadmin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

const (
	challenge = `Bearer realm="adaptived"`
	// loadNothing is the content security policy of every answer. Only the page adds to it.
	loadNothing = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

// Guard lets through to next only the requests that the Handler itself would serve.
func (h *Handler) Guard(next http.Handler) http.Handler { return guarded(h.check, next) }

// GuardMetrics lets through any scraper, from anywhere and with no token. It keeps
// out a web page that has pointed its own host name at this machine's loopback address.
func (h *Handler) GuardMetrics(next http.Handler) http.Handler {
	return guarded(h.checkScraper, next)
}

func guarded(check func(*http.Request) *apiError, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		setSafeHeaders(w)
		if denied := check(r); denied != nil {
			denied.write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func setSafeHeaders(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", loadNothing)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
}

// check decides who may read and tune.
func (h *Handler) check(r *http.Request) *apiError {
	socket, loopback := connection(r)
	switch {
	case isCrossOrigin(r):
		return newAPIError(http.StatusForbidden, "the request comes from another site's page, and those are never served")
	case h.token.Matches(r.Header.Get("Authorization")):
		return nil
	case !socket && !loopback:
		return h.demandToken("the request comes from off loopback")
	case isForwarded(r):
		return h.demandToken("a proxy forwarded the request")
	case isRebindable(r.Host) && (!socket || mayBeBrowser(r)):
		return h.demandToken("the host is neither localhost nor an IP address")
	}
	return nil
}

// checkScraper goes by the connection alone, since a page can add a proxy's headers.
func (h *Handler) checkScraper(r *http.Request) *apiError {
	socket, loopback := connection(r)
	if isCrossOrigin(r) || (socket || loopback) && isRebindable(r.Host) && mayBeBrowser(r) {
		return h.check(r)
	}
	return nil
}

func (h *Handler) demandToken(why string) *apiError {
	if h.token.IsSet {
		return newAPIError(http.StatusUnauthorized, "%s, so it needs the admin token, which is missing or wrong: send Authorization: Bearer TOKEN", why)
	}
	return newAPIError(http.StatusForbidden, "%s, so it needs an admin token, and none is set: "+
		"set --admin-token or ADAPTIVED_ADMIN_TOKEN (in Go, adaptiveadmin.WithToken), and send Authorization: Bearer TOKEN", why)
}

// connection says how the request came. Both ends must be on loopback: a service
// mesh hands on outside calls from a loopback address to the pod's own.
func connection(r *http.Request) (socket, loopback bool) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	switch local := r.Context().Value(http.LocalAddrContextKey).(type) {
	case *net.UnixAddr:
		return true, false
	case *net.TCPAddr:
		return false, local.IP.IsLoopback() && peer.Addr().IsLoopback()
	}
	return false, peer.Addr().IsLoopback()
}

// isCrossOrigin checks a read as strictly as a write, in case the embedding
// service adds CORS headers to everything. A link from another site may be followed.
func isCrossOrigin(r *http.Request) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	write := *r
	write.Method = http.MethodPost
	return new(http.CrossOriginProtection).Check(&write) != nil
}

// isForwarded believes no address in these headers, since the client may have written it.
func isForwarded(r *http.Request) bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "X-Real-Ip" || name == "Via" {
			return true
		}
	}
	// A bare proxy_pass in nginx adds no header, and gives itself away only by this.
	return !r.ProtoAtLeast(1, 1)
}

// isRebindable reports whether host is a name that its owner could point at this machine.
func isRebindable(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err != nil && !strings.EqualFold(strings.TrimSuffix(name, "."), "localhost")
}

// mayBeBrowser rests on two headers that a script cannot take off its request:
// Sec-Fetch-Site over HTTPS, and Connection: keep-alive over plain HTTP.
// Prometheus, the kubelet and curl send neither.
func mayBeBrowser(r *http.Request) bool {
	return r.Header.Get("Sec-Fetch-Site") != "" || strings.EqualFold(r.Header.Get("Connection"), "keep-alive") ||
		strings.HasPrefix(r.UserAgent(), "Mozilla/")
}
