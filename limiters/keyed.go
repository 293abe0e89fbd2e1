package limiters

import "hash/maphash"

// Keyed gives each key a limiter of its own. It bounds its keys as a [Table] does.
type Keyed struct {
	table *Table
	quota *Quota
	seed  maphash.Seed
}

// NewKeyed returns a Keyed for at most maxKeys keys.
func NewKeyed(s Spec, maxKeys int) (*Keyed, error) {
	quota, err := NewQuota(s)
	if err != nil {
		return nil, err
	}
	table, err := NewTable(maxKeys)
	if err != nil {
		return nil, err
	}
	return &Keyed{table: table, quota: quota, seed: maphash.MakeSeed()}, nil
}

func (k *Keyed) id(key string) ID { return ID{Holder: [2]uint64{maphash.String(k.seed, key), 1}} }

// Allow takes a cost of 1 for key and reports whether it passed.
func (k *Keyed) Allow(key string) bool { return k.Take(key, 1).OK }

// Take charges cost to key if it can pass now. It keeps no reference to key.
func (k *Keyed) Take(key string, cost int) Result {
	var c [1]Charge
	c[0].Quota, c[0].ID, c[0].Cost = k.quota, k.id(key), cost
	k.table.Take(c[:])
	return c[0].Result
}

// Release gives back a cost that key took under a concurrency limit, or has
// just taken under another. Call it once for each take.
func (k *Keyed) Release(key string, cost int) {
	t, id := k.table, k.id(key)
	receipt := Receipt{At: int64(t.clock.now()), Token: t.accountID(id)}
	// Places that the key does not hold itself came from the overflow account.
	if k.quota.spec.Algorithm == ConcurrencyAlgorithm {
		t.holds(receipt.Token, func(a *account) {
			own := min(max(cost, 0), a.count())
			a.refund(0, own)
			t.unpin(&t.shards[t.shardIndex(a.id)])
			cost -= own
		})
		receipt.Token = t.overflowID(id)
	}
	t.Refund([]Charge{{Cost: cost, Made: cost > 0, Receipt: receipt}})
}

// Sweep forgets the keys whose quota is all back, and frees their memory.
// Without it they go only when room is needed.
func (k *Keyed) Sweep() { k.table.Sweep(1) }

// Stats returns the keys held and the totals so far.
func (k *Keyed) Stats() TableStats { return k.table.Stats() }
