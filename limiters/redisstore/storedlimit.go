package redisstore

import (
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// These bounds keep the script's arithmetic exact.
const (
	maxCount  = 1_000_000_000_000_000
	maxPeriod = 3660 * 24 * time.Hour
)

// maxCachedLimits is more than a policy has. At the bound the cache starts afresh.
const maxCachedLimits = 1 << 16

// storedLimit is a limit as Redis counts it, within the script's bounds.
type storedLimit struct {
	ratelimit.Spec
	local *keytable.Limit
	// header begins every stored account that is counted under this limit.
	header     string
	calendarID int
}

func newStoredLimit(s ratelimit.Spec) *storedLimit {
	s.Limit, s.Burst = min(s.Limit, maxCount), min(s.Burst, maxCount)
	s.Period = (min(s.Period, maxPeriod) + time.Microsecond - 1).Truncate(time.Microsecond)
	if !s.Algorithm.IsBucket() {
		s.Burst = 0
	}
	if s.Algorithm == ratelimit.ConcurrencyAlgorithm {
		s.Period = 0
	}
	limit, _ := keytable.NewLimit(s) // nil only for a limit read from a damaged key
	text := appendNumbers([]byte{byte(s.Algorithm)}, s.Limit, int(s.Period.Microseconds()), s.Burst+calendarID(s))
	return &storedLimit{Spec: s, local: limit, header: string(text), calendarID: calendarID(s)}
}

func (t *storedLimit) isConcurrency() bool { return t.Algorithm == ratelimit.ConcurrencyAlgorithm }

// blocks reports whether a bucket or window lets nothing pass.
func (t *storedLimit) blocks() bool { return !t.isConcurrency() && t.largestCost() == 0 }

// largestCost is the most that one call can take.
func (t *storedLimit) largestCost() int {
	switch t.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		return t.Burst
	case ratelimit.LeakyBucketAlgorithm:
		return min(t.Limit, 1) * max(t.Burst, 1)
	}
	return t.Limit
}

type limitCache struct {
	mu     sync.RWMutex
	bySpec map[ratelimit.Spec]*storedLimit
}

func (c *limitCache) of(s ratelimit.Spec) *storedLimit {
	c.mu.RLock()
	t := c.bySpec[s]
	c.mu.RUnlock()
	if t != nil {
		return t
	}
	t = newStoredLimit(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySpec == nil || len(c.bySpec) >= maxCachedLimits {
		c.bySpec = map[ratelimit.Spec]*storedLimit{}
	}
	c.bySpec[s] = t
	return t
}
