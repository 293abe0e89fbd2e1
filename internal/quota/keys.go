package quota

import (
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/adaptived/adaptived/internal/quota/match"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// A service takes the scheme of "Bearer t1" in any letter case, with any number of
// spaces, and often takes another scheme or none. Each spelling must not get a quota.

// readsAsCredentials reports whether key may have other spellings.
func (s *RuleSet) readsAsCredentials(key string) bool {
	if s.keysAreCredentials {
		return key != "" && !callerkey.BeginsLikeAddress(key)
	}
	return callerkey.HasUsualScheme(key)
}

// nameKey returns the name of a key's quota, and the other names under which a
// pattern may match the key. They last until the next nameKey.
func (r *Reservation) nameKey(key string) (quota string, others []string) {
	r.keyText, r.keyNames = r.keyText[:0], r.keyNames[:0]
	keep := func(text []byte) string {
		start := len(r.keyText)
		r.keyText = text
		return unsafe.String(&text[start], len(text)-start)
	}
	scheme, token := callerkey.Split(key)
	if quota = key; scheme == "" {
		token = strings.TrimPrefix(key, callerkey.HeaderPrefix)
	} else if spelled := keep(callerkey.AppendSpelled(r.keyText, scheme, token)); spelled != key {
		quota, r.keyNames = spelled, append(r.keyNames, spelled)
	}
	if !r.rules.keysAreCredentials {
		return quota, r.keyNames
	}
	if scheme == "" || !strings.HasPrefix(quota, "Bearer ") {
		quota = keep(callerkey.AppendSpelled(r.keyText, "Bearer", token))
	}
	if scheme != "" {
		prefix := ""
		if callerkey.NeedsPrefix(token) {
			prefix = callerkey.HeaderPrefix
		}
		r.keyNames = append(r.keyNames, keep(append(append(r.keyText, prefix...), token...)))
	}
	return quota, r.keyNames
}

// nameAddress returns the text that networks are matched against, and the name of
// the address's quota. They last until the next nameAddress.
func (r *Reservation) nameAddress(address netip.Addr) (text, quota string) {
	r.addressText = match.AppendAddress(r.addressText[:0], callerkey.Client(address))
	length := len(r.addressText)
	r.addressText = callerkey.AppendAddress(r.addressText, address)
	both := unsafe.String(&r.addressText[0], len(r.addressText))
	return both[:length], both[length:]
}

// Caller returns what tells key's caller from others, however it spells its scheme.
func (s *RuleSet) Caller(key string) string {
	if s.keysAreCredentials {
		if _, token := callerkey.Split(key); !callerkey.NeedsPrefix(token) {
			return token
		}
	}
	return key
}

// withKeySpellings lets a pattern that has a scheme fit the names that nameKey gives.
func (s *RuleSet) withKeySpellings(selector match.Selector) match.Selector {
	selector.Key = slices.Clip(selector.Key)
	for _, pattern := range selector.Key {
		scheme, token := callerkey.Split(pattern)
		if scheme == "" || !s.readsAsCredentials(pattern) {
			continue
		}
		selector.Key = append(selector.Key, callerkey.Spelled(pattern))
		switch {
		case !s.keysAreCredentials:
		case callerkey.NeedsPrefix(token):
			selector.Key = append(selector.Key, callerkey.HeaderPrefix+token)
		case !callerkey.MayFitAddress(token): // "Bearer *" must not fit a caller with no token
			selector.Key = append(selector.Key, token)
		}
	}
	return selector
}
