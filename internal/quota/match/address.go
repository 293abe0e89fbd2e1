package match

import (
	"encoding/hex"
	"net/netip"
)

// An address is matched as text, so that networks are indexed as any other patterns are:
// its version and then its hex digits. 10.0.0.0/8 is the pattern 40a*.

// AppendAddress appends the text of a valid address, for a [Query].
func AppendAddress(dst []byte, address netip.Addr) []byte {
	bytes := address.As16()
	if address.Is4() {
		return hex.AppendEncode(append(dst, '4'), bytes[12:])
	}
	return hex.AppendEncode(append(dst, '6'), bytes[:])
}

// networkPatterns gives a network that ends inside a digit a pattern for each value of that digit.
func networkPatterns(networks []netip.Prefix) (patterns []string) {
	const digitBits, digits = 4, "0123456789abcdef"
	for _, network := range networks {
		length := (network.Bits() + digitBits - 1) / digitBits
		text := AppendAddress(nil, network.Masked().Addr())[:1+length]
		patterns = append(patterns, string(text)+"*")
		for range 1<<(length*digitBits-network.Bits()) - 1 {
			if text[length]++; text[length] == digits[9]+1 {
				text[length] = digits[10]
			}
			patterns = append(patterns, string(text)+"*")
		}
	}
	return patterns
}
