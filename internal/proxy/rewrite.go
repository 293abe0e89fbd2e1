package proxy

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
)

// loopHeader is that of RFC 8586. Via would do, but makes some servers stop compressing.
const loopHeader = "Cdn-Loop"

var errLoop = errors.New("the upstream leads back to this proxy")

// rewrite addresses a request to the upstream, and otherwise changes as little as it can.
func (s *Server) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	callIn(in.Context()).rewritten = true
	out.URL.Scheme, out.URL.Host, out.URL.User = s.upstream.scheme, s.upstream.url.Host, nil
	// ReverseProxy drops the parameters that Go cannot parse, and copies the trailer before it has come.
	out.URL.RawQuery, out.Trailer = in.URL.RawQuery, in.Trailer
	// One upgrade to HTTP/2 would carry any number of calls past the limiter.
	if strings.Contains(strings.ToLower(out.Header.Get("Upgrade")), "h2") {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}
	if s.upstream.authorization != "" && out.Header["Authorization"] == nil {
		out.Header["Authorization"] = []string{s.upstream.authorization}
	}
	out.Header[loopHeader] = append(out.Header[loopHeader], s.name)
	s.setForwarded(r)
}

func (s *Server) setForwarded(r *httputil.ProxyRequest) {
	in, out := r.In.Header, r.Out.Header
	if !s.trusts(r.In.RemoteAddr) {
		for name := range out {
			if speaksForClient(name) {
				delete(out, name)
			}
		}
		r.SetXForwarded()
		return
	}
	keep := func(names ...string) {
		for _, name := range names {
			if lines := in[name]; lines != nil {
				out[name] = lines
			}
		}
	}
	keep("X-Forwarded-For")
	r.SetXForwarded()
	if out["X-Forwarded-For"] == nil {
		keep("X-Forwarded-For") // a peer on a Unix socket has no address to add
	}
	keep("X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded")
}

// trusts takes a peer with no IP address to be on a Unix socket.
func (s *Server) trusts(peer string) bool {
	parsed, err := netip.ParseAddrPort(peer)
	address := parsed.Addr().Unmap().WithZone("")
	return err != nil || address.IsLoopback() ||
		slices.ContainsFunc(s.limiter.Identify().TrustedProxies, func(network netip.Prefix) bool { return network.Contains(address) })
}

// speaksForClient knows the names with underscores too, which CGI and WSGI read as the same.
func speaksForClient(name string) bool {
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip"
}
