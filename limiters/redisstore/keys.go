package redisstore

import (
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// formatVersion is in every key's name. Whatever changes the meaning of a stored value changes it.
const formatVersion = "v1:"

// key names an account.
type key struct {
	id          keytable.ID
	concurrency bool
}

// placement says which keys a node's service uses. It never changes.
type placement struct {
	// service is empty if the prefix names it, or there is none yet.
	service  string
	nodesKey string
	// plain has the rules that use the keys with no service in their names.
	plain map[uint64]bool
	// inherited has, for a rule, the namespaces whose keys it reads beside its own.
	inherited map[uint64][]string
}

// namespace returns the service in the names of a rule's keys, or "" for none.
func (p *placement) namespace(rule uint64) string {
	if p.service == "" || p.plain[rule] {
		return ""
	}
	return p.service
}

// appendKey writes a key's name. In a service's namespace the plain name is the hash tag, so
// one run of the script can read any service's key for a caller.
func appendKey(to []byte, prefix, namespace string, k key) []byte {
	to = append(append(to, prefix...), formatVersion...)
	if namespace != "" {
		to = append(append(append(to, "s:"...), namespace...), ":{"...)
		return append(appendKey(to, prefix, "", k), '}')
	}
	if k.concurrency {
		to = append(to, "c:"...)
	} else {
		to = append(to, "q:"...)
	}
	var id [24]byte
	binary.BigEndian.PutUint64(id[:], k.id.Counter)
	binary.BigEndian.PutUint64(id[8:], k.id.KeyHash[0])
	binary.BigEndian.PutUint64(id[16:], k.id.KeyHash[1])
	return hex.AppendEncode(append(hex.AppendEncode(to, id[:8]), ':'), id[8:])
}

// nodesKey names the set of a service's live nodes.
func nodesKey(prefix, namespace string) string {
	if namespace == "" {
		return prefix + formatVersion + "nodes"
	}
	return prefix + formatVersion + "s:" + namespace + ":nodes"
}

// besideKey returns the end of a name that lies in the same hash slot as another.
func besideKey(name string) string {
	if i := strings.IndexByte(name, '{'); i >= 0 {
		return ":" + name[i:]
	}
	return ":{" + name + "}"
}
