package quota

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// keyHash is the KeyHash of a [keytable.ID]. Unlike an array, it is passed in registers.
type keyHash struct{ first, second uint64 }

func (h keyHash) in(c *periodCounter) keytable.ID {
	return keytable.ID{Counter: c.id, KeyHash: [2]uint64{h.first, h.second}}
}

// appendKeyHashes appends the different quotas of a rule that s draws on. Nearly always there is one.
func (r *Reservation) appendKeyHashes(hashes []keyHash, rule *rule, s *subject) []keyHash {
	asGiven := !rule.perKey || !s.respelledKey
	if !rule.perResource || s.query.Spellings == nil || !strings.HasPrefix(s.Resource, "/") {
		hashes = append(hashes, r.hashKey(rule, s, s.quotaKey, s.Resource))
	} else {
		r.paths = r.spellings.AppendCanonical(r.paths[:0])
		for _, path := range r.paths {
			hashes = append(hashes, r.hashKey(rule, s, s.quotaKey, path))
		}
		asGiven = asGiven && slices.Contains(r.paths, s.Resource)
	}
	// A store may hold what other nodes, or an earlier release, counted under the very spelling.
	if rule.shared && !asGiven {
		hashes = append(hashes, r.hashKey(rule, s, s.Key, s.Resource))
	}
	return hashes
}

// hashKey names whose quota a request with that key and resource draws on. A shared
// rule uses SHA-256, because every node must get the same hash.
func (r *Reservation) hashKey(rule *rule, s *subject, key, resource string) (h keyHash) {
	switch {
	case len(rule.per) == 0:
		return h
	case !rule.shared:
		for i := range rule.per {
			h.first = bits.RotateLeft64(h.first, 23)*31 ^ r.engine.naming.hash(rule.per[i].of(s, key, resource))
		}
		return keyHash{h.first, 1}
	}
	r.hashInput = binary.BigEndian.AppendUint64(r.hashInput[:0], rule.id)
	for i := range rule.per {
		value := rule.per[i].of(s, key, resource)
		r.hashInput = append(binary.BigEndian.AppendUint32(r.hashInput, uint32(len(value))), value...)
	}
	sum := sha256.Sum256(r.hashInput)
	return keyHash{binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:])}
}
