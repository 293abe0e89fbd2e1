package sidecar

import (
	"encoding/hex"
	"fmt"
	"strings"
)

// pathOf returns the path of a request's target, still escaped.
func pathOf(target string) string {
	path, _, _ := strings.Cut(target, "?")
	if scheme, rest, found := strings.Cut(path, "://"); found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")) {
		if start := strings.IndexAny(rest, `/#\`); start >= 0 {
			return rest[start:]
		}
		return "/"
	}
	return path
}

// appendDecoded decodes a path, and reports whether it was spelled as net/url
// would spell it. It rejects what is not valid in a path and is read in more than
// one way: to some services # ends the path and \ is a slash, and to others not.
func appendDecoded(decoded []byte, path string) (_ []byte, usual bool, _ error) {
	if !strings.HasPrefix(path, "/") && path != "*" {
		return decoded, false, fmt.Errorf("the path is %.80q, and must begin with /", path)
	}
	usual = true
	for at := 0; at < len(path); at++ {
		switch b := path[at]; b {
		case '#', '\\':
			return decoded, false, fmt.Errorf("the path %.80q has a bare %c: write it as %%%X", path, b, b)
		case '%':
			digits := path[at+1 : min(at+3, len(path))]
			var value [1]byte
			if n, _ := hex.Decode(value[:], []byte(digits)); n == 0 {
				return decoded, false, fmt.Errorf("the path %.80q has a %% without two hex digits: write a percent sign as %%25", path)
			}
			usual = usual && !needsNoEscape(value[0]) && !strings.ContainsAny(digits, "abcdef")
			decoded, at = append(decoded, value[0]), at+len(digits)
		default:
			usual = usual && needsNoEscape(b)
			decoded = append(decoded, b)
		}
	}
	return decoded, usual, nil
}

func needsNoEscape(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("/-_.~$&+,:;=@", b) >= 0
}
