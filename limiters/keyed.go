package limiters

import (
	"hash/maphash"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Keyed gives each key a limiter of its own, and holds a bounded number of keys. To make room
// it drops those that have spent the least, but never one that is at its limit or has calls in
// flight. If all are, new keys share one quota.
type Keyed struct {
	table *keytable.Table
	limit *keytable.Limit
	seed  maphash.Seed
}

// NewKeyed returns a Keyed for at most maxKeys keys.
func NewKeyed(s Spec, maxKeys int) (*Keyed, error) {
	limit, err := keytable.NewLimit(s)
	if err != nil {
		return nil, err
	}
	table, err := keytable.New(maxKeys)
	if err != nil {
		return nil, err
	}
	return &Keyed{table: table, limit: limit, seed: maphash.MakeSeed()}, nil
}

func (k *Keyed) id(key string) keytable.ID {
	return keytable.ID{KeyHash: [2]uint64{maphash.String(k.seed, key), 1}}
}

// Allow takes a cost of 1 for key and reports whether it passed.
func (k *Keyed) Allow(key string) bool { return k.Take(key, 1).OK }

// Take charges cost to key if it can pass now. It keeps no reference to key.
func (k *Keyed) Take(key string, cost int) Result {
	var c [1]keytable.Charge
	c[0].Limit, c[0].ID, c[0].Cost = k.limit, k.id(key), cost
	k.table.Take(c[:])
	return c[0].Result
}

// Release gives back a cost that key took under a concurrency limit, or has
// just taken under another. Call it once for each take.
func (k *Keyed) Release(key string, cost int) { k.table.Release(k.limit, k.id(key), cost) }

// Sweep forgets the keys whose quota is all back, and frees their memory.
// Without it they go only when room is needed.
func (k *Keyed) Sweep() { k.table.Sweep(1) }

// Stats returns the keys held and the totals so far.
func (k *Keyed) Stats() Stats { return k.table.Stats() }
