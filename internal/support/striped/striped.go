// Package striped spreads counting over cache lines, so that cores which count
// at the same time do not take turns.
package striped

import (
	"sync"
	"sync/atomic"
)

// Stripes is the number of lines. More would slow every sum, for little gain.
const Stripes = 16

// Counter is a count that many cores add to and few read. Its zero value is 0.
type Counter struct {
	// A sync.Pool is the one portable way to keep a value near a core.
	nearby  sync.Pool
	next    atomic.Uint32
	stripes [Stripes]stripe
}

type stripe struct {
	_     [56]byte
	count atomic.Uint64
}

// Inc adds one.
func (c *Counter) Inc() {
	s, ok := c.nearby.Get().(*stripe)
	if !ok {
		s = &c.stripes[c.next.Add(1)%Stripes]
	}
	s.count.Add(1)
	c.nearby.Put(s)
}

// Load returns the count.
func (c *Counter) Load() (total uint64) {
	for i := range c.stripes {
		total += c.stripes[i].count.Load()
	}
	return total
}
