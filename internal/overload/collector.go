package overload

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// collector runs the garbage collector ahead of its time. Go plans each
// collection for when the heap has doubled, even if that is past a cgroup's
// limit. Shedding frees memory, but only a collection changes that plan.
type collector struct {
	running sync.WaitGroup
	// restUntil keeps these collections to a fifth of the time.
	restUntil atomic.Int64
}

func (c *collector) collect(clock func() time.Duration) {
	start := clock()
	if start < time.Duration(c.restUntil.Load()) {
		return
	}
	c.restUntil.Store(math.MaxInt64)
	c.running.Go(func() {
		runtime.GC()
		c.restUntil.Store(int64(start + 5*(clock()-start)))
	})
}
