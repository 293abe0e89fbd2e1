package adaptivehttp

import (
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// Describe describes r as [Handler] does by default, and is always valid. It is
// [DefaultRequest] with the key, priority and labels that the Identify of l's
// policy reads, and with X-Forwarded-For from trusted proxies.
func Describe(l *adaptive.Limiter, r *http.Request) adaptive.Request { return describe(l, r, nil) }

func describe(l *adaptive.Limiter, r *http.Request, buffer []adaptive.Label) adaptive.Request {
	return identify.Request(l.Identify(), callOf(r), func(name string) []string { return r.Header[name] }, buffer)
}

func callOf(r *http.Request) identify.Call {
	return identify.Call{Peer: r.RemoteAddr, Host: r.Host, Path: r.URL.Path, Method: r.Method, HasBody: r.ContentLength != 0}
}

// DefaultRequest describes r with no policy, and is always valid. The resource is
// the decoded path as path.Clean leaves it, cut to [adaptive.MaxResourceBytes]. The
// key is the peer's address, or its /64 network for IPv6. No header is read.
func DefaultRequest(r *http.Request) adaptive.Request {
	return adaptive.Request{Resource: identify.Resource(r.URL.Path), Method: r.Method, Key: identify.AddressKey(r.RemoteAddr), Address: identify.Address(r.RemoteAddr)}
}
