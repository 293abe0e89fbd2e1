package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/adapter/identify"
)

const (
	connectTimeout = 5 * time.Second
	// maxIdle is far above net/http's 2, with which a busy proxy would connect for
	// nearly every call and run out of ports.
	maxIdle = 4096
	// The proxy must be the one to close an idle connection: a POST that crosses
	// the server's close cannot be sent again. Gunicorn closes after 2 s, and the
	// common servers that speak TLS after 5 s or more.
	plainIdle, tlsIdle = time.Second, 4 * time.Second
	// HTTP/2 announces a close, so it has no such race.
	h2cIdle = time.Minute
)

var errNoH2C = errors.New("a gRPC call needs h2c, which the upstream has never spoken")

// parseUpstream never repeats what may be a password, as url.Parse's errors do.
func parseUpstream(text string) (*url.URL, error) {
	shown, _, _ := strings.Cut(text[strings.LastIndexByte(text, '@')+1:], "?")
	if strings.Contains(text, "@") {
		shown = "…@" + shown
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c" {
		return nil, fmt.Errorf("--upstream is %q, and must be an http, https or h2c URL, such as http://127.0.0.1:3000", shown)
	}
	if port, err := strconv.ParseUint(portOf(u), 10, 16); err != nil || port == 0 {
		return nil, fmt.Errorf("--upstream is %q, and its port must be from 1 to 65535", shown)
	}
	if u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("--upstream is %q, and must end after the port: each request keeps its own path and query", shown)
	}
	return u, nil
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// upstream sends each request over the protocol that suits it.
type upstream struct {
	url *url.URL
	// scheme is what net/http calls the URL's.
	scheme string
	// authorization is the header for the URL's credentials, or "".
	authorization string
	outage        *outage

	usual, grpc, http1 *http.Transport
	// hasH2C says that a call by tryH2C has been answered.
	hasH2C atomic.Bool
	// streamPaths holds hashes of the paths that have answered a body with an event stream over HTTP/1.
	streamPaths [64]atomic.Uint64
	seed        maphash.Seed
}

func newUpstream(lifetime context.Context, target *url.URL, logger *slog.Logger) *upstream {
	u := &upstream{url: target, scheme: "http", seed: maphash.MakeSeed()}
	u.outage = &outage{lifetime: lifetime, address: net.JoinHostPort(target.Hostname(), portOf(target)), logger: logger}
	if user := target.User; user != nil {
		password, _ := user.Password()
		u.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
	}
	var http1, h2c http.Protocols
	http1.SetHTTP1(true)
	h2c.SetUnencryptedHTTP2(true)
	if target.Scheme == "https" {
		either := http1
		either.SetHTTP2(true)
		u.scheme, u.usual, u.http1 = "https", u.transport(either, tlsIdle), u.transport(http1, tlsIdle)
		u.grpc = u.usual
		return u
	}
	u.http1, u.grpc = u.transport(http1, plainIdle), u.transport(h2c, h2cIdle)
	if u.usual = u.http1; target.Scheme == "h2c" {
		u.usual = u.grpc
	}
	return u
}

// transport ignores HTTP_PROXY, and leaves compression to the two ends.
func (u *upstream) transport(protocols http.Protocols, idle time.Duration) *http.Transport {
	return &http.Transport{
		Protocols:              &protocols,
		DialContext:            u.outage.dial,
		TLSHandshakeTimeout:    connectTimeout,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idle,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: 8 * maxHeaderBytes,
		// gRPC servers drop a client that pings more often.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 6 * time.Minute},
	}
}

func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	switch {
	case r.Header["Upgrade"] != nil:
		return u.http1.RoundTrip(r)
	case identify.IsGRPC(r) && u.grpc != u.usual:
		return u.tryH2C(r)
	case r.Body != nil:
		return u.sendBody(r)
	}
	return u.usual.RoundTrip(r)
}

// sendBody does not reuse the connection of an event stream. Some servers, such as
// llama-server, close that unannounced, and the next POST would cross the close.
func (u *upstream) sendBody(r *http.Request) (*http.Response, error) {
	path := maphash.String(u.seed, r.URL.Path)
	known := &u.streamPaths[path%uint64(len(u.streamPaths))]
	r.Close = known.Load() == path
	response, err := u.usual.RoundTrip(r)
	if err == nil && response.ProtoMajor == 1 && isEventStream(response.Header) {
		known.Store(path)
	}
	return response, err
}

func isEventStream(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "text/event-stream")
}

// tryH2C uses a protocol that the client chose and the upstream may lack.
func (u *upstream) tryH2C(r *http.Request) (*http.Response, error) {
	response, err := u.grpc.RoundTrip(r)
	switch {
	case u.hasH2C.Load():
	case err == nil:
		u.hasH2C.Store(true)
	default:
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" {
			err = fmt.Errorf("%w: %w", errNoH2C, err)
		}
	}
	return response, err
}

// sharesConnection reports whether r goes from one HTTP/2 connection to another.
func (u *upstream) sharesConnection(r *http.Request) bool {
	return identify.IsGRPC(r) || r.ProtoMajor == 2 && u.url.Scheme == "h2c"
}

// isAt reports whether the upstream is at address, as far as can be told without a name lookup.
func (u *upstream) isAt(address net.Addr) bool {
	own, ok := address.(*net.TCPAddr)
	if !ok || strconv.Itoa(own.Port) != portOf(u.url) {
		return false
	}
	ip := net.ParseIP(u.url.Hostname())
	if strings.EqualFold(u.url.Hostname(), "localhost") || ip.IsUnspecified() {
		ip = net.IPv4(127, 0, 0, 1)
	}
	return ip.Equal(own.IP) || ip.IsLoopback() && own.IP.IsUnspecified()
}

// close must be called after the lifetime context has ended.
func (u *upstream) close() {
	u.outage.wait()
	for _, t := range []*http.Transport{u.usual, u.grpc, u.http1} {
		t.CloseIdleConnections()
	}
}
