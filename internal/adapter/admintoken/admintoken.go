// Package admintoken checks the bearer token that opens the admin endpoints to other machines.
package admintoken

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"strings"
)

// Token keeps only a digest, so that a comparison takes the same time whatever the length.
type Token struct {
	// IsSet is false for the empty token, which matches nothing.
	IsSet  bool
	digest [sha256.Size]byte
}

// Parse drops the space around text, and fails if the rest could not be sent in a
// header. The error does not show it.
func Parse(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Token{}, errors.New("admin-token is not one word of printable ASCII: make one with openssl rand -hex 16")
	}
	return Token{text != "", sha256.Sum256([]byte(text))}, nil
}

// Matches reports whether the value of an Authorization header bears the token.
func (t Token) Matches(authorization string) bool {
	scheme, text, _ := strings.Cut(authorization, " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(text)))
	return t.IsSet && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(digest[:], t.digest[:]) == 1
}
