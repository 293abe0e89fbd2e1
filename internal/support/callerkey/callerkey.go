// Package callerkey knows the forms that a caller's key takes: an address, or
// credentials as in an Authorization header.
package callerkey

import "strings"

const (
	// NoAddress is the one key of all the peers that have no IP address.
	NoAddress = "@"
	// HeaderPrefix sets apart a key from a header that could pass for an address.
	HeaderPrefix = "header:"

	hexDigits = "0123456789abcdef"
)

// NeedsPrefix reports whether a value that a client chose needs [HeaderPrefix].
func NeedsPrefix(value string) bool {
	return BeginsLikeAddress(value) || strings.HasPrefix(value, HeaderPrefix)
}

// BeginsLikeAddress reports whether value could equal an address's key, or match
// a pattern for such keys, as 10.0.* and 2001:db8:* are.
func BeginsLikeAddress(value string) bool {
	return value == NoAddress || beginsWithGroup(value, hexDigits[:10], 3, '.') || beginsWithGroup(value, hexDigits, 4, ':')
}

func beginsWithGroup(value, digits string, most int, separator byte) bool {
	length := strings.IndexByte(value[:min(len(value), most+1)], separator)
	return length >= 0 && strings.Trim(value[:length], digits) == ""
}

// MayFitAddress reports whether a pattern, in which * is any text, could fit an address's key.
func MayFitAddress(pattern string) bool {
	start, _, starred := strings.Cut(pattern, "*")
	return BeginsLikeAddress(pattern) || starred && len(start) <= 4 && strings.Trim(start, hexDigits) == ""
}

// IsCredentialsHeader takes a header's canonical name.
func IsCredentialsHeader(name string) bool {
	return name == "Authorization" || name == "Proxy-Authorization"
}

// maxScheme is longer than any scheme in use. It spares reading all of a long token.
const maxScheme = 32

// Split parts the value of an Authorization header. The scheme is "" if there is none.
func Split(value string) (scheme, token string) {
	for i := range min(len(value), maxScheme) {
		switch b := value[i]; {
		case b == ' ' || b == '\t':
			if token = strings.TrimLeft(value[i:], " \t"); i > 0 && token != "" {
				return value[:i], token
			}
			return "", value
		case b != '-' && (b|0x20 < 'a' || b|0x20 > 'z') && (b < '0' || b > '9'):
			return "", value
		}
	}
	return "", value
}

// HasUsualScheme reports whether a key is credentials, whichever header it came from.
func HasUsualScheme(key string) bool {
	return len(key) > len("Basic ") && (key[5] <= ' ' && (strings.EqualFold(key[:5], "Basic") || strings.EqualFold(key[:5], "Token")) ||
		key[6] <= ' ' && strings.EqualFold(key[:6], "Bearer"))
}

// AppendSpelled appends credentials in their usual spelling: "Bearer t1" for "bEARER   t1".
func AppendSpelled(dst []byte, scheme, token string) []byte {
	for i := range len(scheme) {
		b := scheme[i] | 0x20 // this leaves a digit or a hyphen as it is
		if i == 0 && b >= 'a' {
			b -= 'a' - 'A'
		}
		dst = append(dst, b)
	}
	return append(append(dst, ' '), token...)
}

// Spelled returns value as [AppendSpelled] spells it. It allocates only if that differs.
func Spelled(value string) string {
	scheme, token := Split(value)
	var buffer [maxScheme + 1]byte
	if start := AppendSpelled(buffer[:0], scheme, ""); scheme != "" && string(start) != value[:len(value)-len(token)] {
		return string(start) + token
	}
	return value
}
