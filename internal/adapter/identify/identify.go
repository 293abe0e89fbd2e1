// Package identify describes an incoming request to the limiter, as a policy's
// identify section says. It knows no server's types, so that every interface
// gives one caller the same key.
package identify

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// UsualLabels sizes the buffer on the stack for [Request]. More labels take an allocation.
const UsualLabels = 8

// Call is what a server knows of a request besides its headers.
type Call struct {
	// Peer is the other end of the connection, as a [net.Addr] prints it.
	Peer string
	// Address stands in for Peer if it is valid, and spares printing and parsing it.
	Address netip.Addr
	// Host stands in for the header of that name, which servers keep apart.
	Host string
	// Path is decoded, and has no query.
	Path string
	// Method is "" if it is not known. HasBody is false unless the request is known to have one.
	Method  string
	HasBody bool
}

// Headers returns the lines of the header with a canonical name, in order. The
// slice need only last until the next call.
type Headers func(name string) []string

// Request describes a call, and is valid whatever the client sent. Its labels
// are appended to buffer, in no set order. It allocates only for an address that it
// has to print, a value that has to be changed, or labels that do not fit.
func Request(how *adaptive.Identify, call Call, headers Headers, buffer []adaptive.Label) (r adaptive.Request) {
	r.Resource, r.Method, r.Labels = Resource(call.Path), call.Method, buffer
	r.Preflight = call.Method == http.MethodOptions && !call.HasBody && len(headers("Origin")) > 0 && len(headers("Access-Control-Request-Method")) > 0
	from, trusted := call.peer(how)
	if trusted {
		from = client(how, from, headers(addressHeader(how)))
	}
	r.Address = from.address

	if key, agreed := call.header(headers, how.KeyHeader); key != "" && agreed {
		r.Key = HeaderKey(key)
	} else {
		r.Key = from.key()
	}
	if trusted && how.PriorityHeader != "" {
		name, _ := call.header(headers, how.PriorityHeader)
		r.Priority = Priority(name)
	}
	if len(how.LabelHeaders) == 0 {
		return r // even an empty map takes time to range over
	}
	for name, header := range how.LabelHeaders {
		if value, _ := call.header(headers, header); value != "" {
			if callerkey.IsCredentialsHeader(header) {
				value = callerkey.Spelled(value)
			}
			r.Labels = append(r.Labels, adaptive.Label{Name: name, Value: LabelValue(value)})
		}
	}
	return r
}

// header returns a header's last line, which the nearest proxy wrote if any did,
// and whether all its lines agree. A key whose lines differ is not used:
// whichever line was chosen, the service might read another.
func (c *Call) header(headers Headers, name string) (value string, agreed bool) {
	switch name {
	case "":
		return "", true
	case "Host":
		// Routers ignore a port, a final dot and letter case, so a quota must too.
		return strings.ToLower(strings.TrimSuffix(withoutPort(c.Host), ".")), true
	}
	lines := headers(name)
	if len(lines) == 0 {
		return "", true
	}
	value = trim(lines[len(lines)-1])
	return value, !slices.ContainsFunc(lines, func(line string) bool { return trim(line) != value })
}

func trim(s string) string { return strings.Trim(s, " \t") }

// HeaderKey returns the key of a caller that names itself.
func HeaderKey(value string) string {
	if callerkey.NeedsPrefix(value) {
		value = callerkey.HeaderPrefix + value
	} else if len(value) > adaptive.MaxKeyBytes && callerkey.HasUsualScheme(value) {
		// The limiter sees through a scheme's spelling, but not through the hash of one.
		value = callerkey.Spelled(value)
	}
	return shorten(value, adaptive.MaxKeyBytes)
}

// LabelValue fits a value to a label.
func LabelValue(value string) string { return shorten(value, adaptive.MaxLabelBytes) }

// shorten keeps the start of a long value, so that patterns still match it, and
// ends it with a hash, so that long tokens with the same start stay apart.
func shorten(value string, limit int) string {
	if len(value) <= limit {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return value[:limit-hex.EncodedLen(len(sum))] + hex.EncodeToString(sum[:])
}

// Priority reads a priority, and takes an unknown name as Normal.
func Priority(name string) adaptive.Priority {
	for p := adaptive.Low; name != "" && p <= adaptive.Critical; p++ {
		if strings.EqualFold(name, p.String()) {
			return p
		}
	}
	return adaptive.Normal
}

// IsGRPC reports whether a request is a gRPC call.
func IsGRPC(r *http.Request) bool {
	if r.ProtoMajor != 2 {
		return false
	}
	rest, ok := strings.CutPrefix(r.Header.Get("Content-Type"), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}
