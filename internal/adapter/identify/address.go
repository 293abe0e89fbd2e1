package identify

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// hop is a peer, or an entry of X-Forwarded-For. It is zero if it has no IP address.
type hop struct {
	address netip.Addr
	// text is the address of an IPv4 hop that was written as its key is, and otherwise "".
	text string
}

// AddressKey returns the key of a peer: its address, or its /64 network for IPv6.
func AddressKey(peer string) string { return parseHop(peer).key() }

// Address returns the address of a peer, with or without a port, or the zero Addr if it has none.
func Address(peer string) netip.Addr { return parseHop(peer).address }

// Trusts reports whether a peer's forwarded headers count.
func Trusts(how *adaptive.Identify, peer string) bool {
	_, trusted := (&Call{Peer: peer}).peer(how)
	return trusted
}

func (c *Call) peer(how *adaptive.Identify) (peer hop, trusted bool) {
	if peer.address = c.Address.Unmap().WithZone(""); !peer.address.IsValid() {
		if isUnixSocket(c.Peer) {
			return peer, trustsLocalhost(how)
		}
		peer = parseHop(c.Peer)
	}
	return peer, peer.isTrusted(how)
}

// trustsLocalhost is false for a list that is there and empty, which trusts nothing.
func trustsLocalhost(how *adaptive.Identify) bool {
	return how.TrustedProxies == nil || len(how.TrustedProxies) > 0
}

func parseHop(text string) hop {
	// A failed parse would allocate its error.
	if isUnixSocket(text) {
		return hop{}
	}
	text, _, _ = strings.Cut(withoutPort(text), "%")
	address, _ := netip.ParseAddr(text)
	if address.Is4() {
		// An IPv4 address parses in only one spelling.
		return hop{address, text}
	}
	return hop{address: address.Unmap()}
}

// withoutPort also takes the brackets off an IPv6 address.
func withoutPort(text string) string {
	if inside, bracketed := strings.CutPrefix(text, "["); bracketed {
		if host, _, closed := strings.Cut(inside, "]"); closed {
			return host
		}
	} else if host, port, _ := strings.Cut(text, ":"); !strings.Contains(port, ":") {
		return host
	}
	return text
}

// isUnixSocket knows a socket by its name. One with none is "@" on Linux and "" elsewhere.
func isUnixSocket(peer string) bool { return peer == "" || peer[0] == '@' || peer[0] == '/' }

func (h hop) isTrusted(how *adaptive.Identify) bool {
	// Not all of 127/8: a mesh such as Istio hands on every client's connection from 127.0.0.6.
	isLocalhost := h.address == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || h.address == netip.IPv6Loopback()
	return isLocalhost && trustsLocalhost(how) ||
		slices.ContainsFunc(how.TrustedProxies, func(network netip.Prefix) bool { return network.Contains(h.address) })
}

func (h hop) key() string {
	switch {
	case h.text != "":
		return h.text
	case h.address.IsValid():
		var text [len("ffff:ffff:ffff:ffff::/64")]byte
		return string(callerkey.AppendAddress(text[:0], h.address))
	}
	return callerkey.NoAddress
}

// addressHeader is the one in which a trusted proxy gives the client's address.
func addressHeader(how *adaptive.Identify) string {
	return cmp.Or(how.AddressHeader, "X-Forwarded-For")
}

// client follows X-Forwarded-For back from a trusted peer to the first hop that
// is not trusted; the client could have written anything before that. An entry that is
// not an address ends the search at the proxy that wrote it.
func client(how *adaptive.Identify, nearest hop, lines []string) hop {
	for _, line := range slices.Backward(lines) {
		for comma := len(line); comma >= 0; {
			line = line[:comma]
			comma = strings.LastIndexByte(line, ',')
			next := parseHop(trim(line[comma+1:]))
			if !next.address.IsValid() {
				return nearest
			}
			if nearest = next; !nearest.isTrusted(how) {
				return nearest
			}
		}
	}
	return nearest
}
