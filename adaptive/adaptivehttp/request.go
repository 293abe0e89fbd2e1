package adaptivehttp

import (
	"net/http"
	"net/netip"
	"path"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
)

// ipv6ClientBits is the smallest network that one subscriber is given.
const ipv6ClientBits = 64

// DefaultRequest describes r as [Handler] does by default, and is always valid.
// The resource is the decoded path as [path.Clean] leaves it, cut to
// [adaptive.MaxResourceBytes]. The key is the client's address, or its /64
// network for IPv6. No header is read.
func DefaultRequest(r *http.Request) adaptive.Request {
	return adaptive.Request{Resource: resourceOf(r.URL.Path), Key: keyOf(r.RemoteAddr)}
}

func resourceOf(urlPath string) string {
	if !strings.HasPrefix(urlPath, "/") {
		urlPath = "/" + urlPath
	}
	return cut(path.Clean(urlPath), adaptive.MaxResourceBytes)
}

func keyOf(remote string) string {
	host := remote
	if i := strings.LastIndexByte(remote, ':'); i > 0 && (remote[i-1] == ']' || i == strings.IndexByte(remote, ':')) {
		host = strings.TrimSuffix(strings.TrimPrefix(remote[:i], "["), "]")
	}
	// An IPv4 address, or the name of a Unix socket, is its own key.
	if strings.Contains(host, ":") {
		if address, err := netip.ParseAddr(host); err == nil {
			return ipv6Key(address)
		}
	}
	return cut(host, adaptive.MaxKeyBytes)
}

func ipv6Key(address netip.Addr) string {
	if address.Is4In6() {
		return address.Unmap().String()
	}
	var text [len("ffff:ffff:ffff:ffff::/64")]byte
	return string(netip.PrefixFrom(address, ipv6ClientBits).Masked().AppendTo(text[:0]))
}

func cut(s string, limit int) string { return s[:min(len(s), limit)] }

// isProbe takes only the exact spelling. A router may send /x/../healthz,
// /%68ealthz or a POST to real work, which must not escape the limit.
func isProbe(r *http.Request) bool {
	switch r.URL.Path {
	case "/healthz", "/livez", "/readyz":
		return r.URL.RawPath == "" &&
			(r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions)
	}
	return false
}
