package callerkey

import (
	"net/netip"
	"strconv"
	"strings"
)

// Client returns the address in its one form. An IPv4 client may come mapped into IPv6, or
// through a translator that uses 64:ff9b::/96, where all of them would lie in one /64.
func Client(address netip.Addr) netip.Addr {
	if !address.Is6() {
		return address
	}
	bytes := address.As16()
	if address.Is4In6() || [12]byte(bytes[:]) == [12]byte{1: 0x64, 2: 0xff, 3: 0x9b} {
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return netip.AddrFrom16(bytes) // without its zone
}

// ipv6ClientBits is the smallest network that one subscriber is given.
const ipv6ClientBits = 64

// AppendAddress appends the key of a client: its address, or its /64 network for IPv6.
// It appends nothing for the zero Addr.
func AppendAddress(dst []byte, address netip.Addr) []byte {
	// The address is rebuilt from its bytes, or the compiler would move its owner to the heap.
	bytes := Client(address).As16()
	switch {
	case !address.IsValid():
		return dst
	case Client(address).Is4():
		return netip.AddrFrom4([4]byte(bytes[12:])).AppendTo(dst)
	}
	clear(bytes[ipv6ClientBits/8:])
	return strconv.AppendInt(append(netip.AddrFrom16(bytes).AppendTo(dst), '/'), ipv6ClientBits, 10)
}

// IsAddress reports whether key has the shape that [AppendAddress] gives.
func IsAddress(key string) bool {
	network, isIPv6 := strings.CutSuffix(key, "::/64")
	return isIPv6 && strings.Trim(network, hexDigits+":") == "" || strings.Count(key, ".") == 3 && strings.Trim(key, "0123456789.") == ""
}

// ParseAddress reads an address, or the key of one. It returns the zero Addr for anything else.
func ParseAddress(text string) netip.Addr {
	address, _ := netip.ParseAddr(strings.TrimSuffix(text, "/64"))
	return address
}
