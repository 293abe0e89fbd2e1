package adaptive

import (
	"github.com/adaptived/adaptived/internal/quota/keylist"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

// Keys lists the keys that a service has issued, with labels such as the plan of each.
// Its method Add(key, values...) lists one, and fails for a key that is there already.
// Do not add to Keys that a Limiter has been given: make new ones.
type Keys = keylist.List

// NewKeys returns empty Keys that have the named labels. If hashed is set, a key is added
// as the hex digits of its SHA-256.
func NewKeys(labels []string, hashed bool) *Keys { return keylist.New(labels, hashed, 0) }

// addressInKey serves an operator, who names a client that has no key by its address.
func (r *Request) addressInKey() {
	if !r.Address.IsValid() && callerkey.IsAddress(r.Key) {
		r.Address = callerkey.ParseAddress(r.Key)
	}
}
