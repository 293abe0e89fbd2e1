package proxy

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// loopHeader is that of RFC 8586. Via would do, but makes some servers stop compressing.
const loopHeader = "Cdn-Loop"

var errLoop = errors.New("the upstream leads back to this proxy")

// rewrite addresses a request to the upstream, and otherwise changes as little as it can.
func (s *Server) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In, r.Out
	c := callIn(in.Context())
	c.rewritten = true
	out.URL.Scheme, out.URL.Host, out.URL.User = s.upstream.scheme, s.upstream.url.Host, nil
	// ReverseProxy drops the parameters that Go cannot parse, and copies the trailer before it has come.
	out.URL.RawQuery, out.Trailer = in.URL.RawQuery, in.Trailer
	out.URL.RawPath = escapeStrays(in.URL.RawPath)
	// One upgrade to HTTP/2 would carry any number of calls past the limiter.
	if to := out.Header["Upgrade"]; to != nil && strings.Contains(strings.ToLower(to[0]), "h2") {
		delete(out.Header, "Upgrade")
		delete(out.Header, "Connection")
	}
	if s.upstream.authorization != "" && out.Header["Authorization"] == nil {
		out.Header.Set("Authorization", s.upstream.authorization)
	}
	c.addHeader(out.Header, loopHeader, s.name)
	c.setForwarded(in, out.Header)
}

// escapeStrays escapes the bytes that a path may not hold, such as |. For any one of
// them net/url would spell the whole path anew, and so turn %2F into a slash.
func escapeStrays(rawPath string) string {
	var path strings.Builder
	path.Grow(len(rawPath))
	for _, b := range []byte(rawPath) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"#<>\\^`{|}", b) >= 0 {
			fmt.Fprintf(&path, "%%%02X", b)
		} else {
			path.WriteByte(b)
		}
	}
	return path.String()
}

// setForwarded runs after ReverseProxy, which has dropped Forwarded and the three that are set here.
func (c *call) setForwarded(in *http.Request, out http.Header) {
	// A peer on a Unix socket has no address.
	peer, _, _ := net.SplitHostPort(in.RemoteAddr)
	var trusted http.Header
	if how := c.server.limiter.Identify(); identify.Trusts(how, in.RemoteAddr) {
		trusted = in.Header
	} else {
		maps.DeleteFunc(out, func(name string, _ []string) bool { return isForwardingHeader(name) })
		// A limiter in the service would trust these, as coming from this proxy.
		delete(out, how.PriorityHeader)
		delete(out, how.AddressHeader)
	}
	if hops := trusted["X-Forwarded-For"]; hops != nil {
		peer = strings.TrimSuffix(strings.Join(hops, ", ")+", "+peer, ", ")
	}
	c.addHeader(out, "X-Forwarded-For", peer)
	for _, header := range [...]struct{ name, own string }{{"X-Forwarded-Host", in.Host}, {"X-Forwarded-Proto", "http"}, {"Forwarded", ""}} {
		if lines := trusted[header.name]; lines != nil {
			out[header.name] = lines
		} else {
			c.addHeader(out, header.name, header.own)
		}
	}
}

// addHeader adds a line unless it is empty, and spares the allocation of Header.Add.
func (c *call) addHeader(header http.Header, name, value string) {
	if value == "" {
		return
	}
	lines := header[name]
	if lines == nil {
		lines = c.addedLines[c.added : c.added : c.added+1]
		c.added++
	}
	header[name] = append(lines, value)
}

// isForwardingHeader also matches the names with underscores, which CGI and WSGI read as the same.
func isForwardingHeader(name string) bool {
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip"
}
