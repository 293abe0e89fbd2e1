package degrade

import (
	"fmt"
	"sync/atomic"
)

// Bound caps the fallbacks that run at once. It never queues, and is safe for
// concurrent use. A nil *Bound admits everything and counts nothing.
type Bound struct {
	limit    int64
	inFlight atomic.Int64
	served   atomic.Uint64
	refused  atomic.Uint64
}

// Stats describes a [Bound].
type Stats struct {
	Limit      int    `json:"limit"`
	InFlight   int    `json:"in_flight"`
	Served     uint64 `json:"served"`      // fallbacks given a slot, whatever they returned
	TurnedAway uint64 `json:"turned_away"` // fallbacks that found no slot
}

// NewBound returns a Bound with limit slots.
func NewBound(limit int) (*Bound, error) {
	if limit < 1 {
		return nil, fmt.Errorf("degrade: the bound on concurrent fallbacks is %d; use 1 or more", limit)
	}
	return &Bound{limit: int64(limit)}, nil
}

// enter takes a slot if one is free. Call leave once for each true.
func (b *Bound) enter() bool {
	if b == nil {
		return true
	}
	for n := b.inFlight.Load(); n < b.limit; n = b.inFlight.Load() {
		if b.inFlight.CompareAndSwap(n, n+1) {
			b.served.Add(1)
			return true
		}
	}
	b.refused.Add(1)
	return false
}

func (b *Bound) leave() {
	if b != nil {
		b.inFlight.Add(-1)
	}
}

// Stats returns the slots in use and the totals so far.
func (b *Bound) Stats() Stats {
	if b == nil {
		return Stats{}
	}
	return Stats{
		Limit:      int(b.limit),
		InFlight:   int(b.inFlight.Load()),
		Served:     b.served.Load(),
		TurnedAway: b.refused.Load(),
	}
}
