// Package striped spreads counting over cache lines, so that cores which count
// at the same time do not take turns.
package striped

import (
	"sync"
	"sync/atomic"
)

// Stripes is the number of lines. More would slow every sum, for little gain.
const Stripes = 16

// Picker gives each core a stripe that the others seldom get. Its zero value is ready.
type Picker struct {
	// A sync.Pool is the one portable way to keep a value near a core.
	nearby sync.Pool
	next   atomic.Uint32
}

// Stripe returns a number under Stripes.
func (p *Picker) Stripe() uint32 {
	// A byte needs no allocation to become an interface.
	stripe := p.nearby.Get()
	if stripe == nil {
		stripe = byte(p.next.Add(1) % Stripes)
	}
	p.nearby.Put(stripe)
	return uint32(stripe.(byte))
}

// Counter is a count that many cores add to and few read. Its zero value is 0.
type Counter struct {
	picker  Picker
	stripes [Stripes]struct {
		_     [56]byte
		count atomic.Uint64
	}
}

// Inc adds one.
func (c *Counter) Inc() { c.stripes[c.picker.Stripe()].count.Add(1) }

// Load returns the count.
func (c *Counter) Load() (total uint64) {
	for i := range c.stripes {
		total += c.stripes[i].count.Load()
	}
	return total
}
