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

// maxTerms is more than a policy has. At the bound the cache starts afresh.
const maxTerms = 1 << 16

// terms is a quota as Redis counts it.
type terms struct {
	ratelimit.Spec
	quota *keytable.Limit
	// text begins every account that is counted under these terms.
	text string
}

func newTerms(s ratelimit.Spec) *terms {
	s.Limit, s.Burst = min(s.Limit, maxCount), min(s.Burst, maxCount)
	s.Period = (min(s.Period, maxPeriod) + time.Microsecond - 1).Truncate(time.Microsecond)
	if !s.Algorithm.IsBucket() {
		s.Burst = 0
	}
	if s.Algorithm == ratelimit.ConcurrencyAlgorithm {
		s.Period = 0
	}
	quota, _ := keytable.NewLimit(s) // nil only for terms read from a damaged key
	text := appendNumbers([]byte{byte(s.Algorithm)}, s.Limit, int(s.Period.Microseconds()), s.Burst)
	return &terms{Spec: s, quota: quota, text: string(text)}
}

func (t *terms) holdsPlaces() bool { return t.Algorithm == ratelimit.ConcurrencyAlgorithm }

// blocks reports whether a bucket or window lets nothing pass.
func (t *terms) blocks() bool { return !t.holdsPlaces() && t.largestCost() == 0 }

// largestCost is the most that one call can take.
func (t *terms) largestCost() int {
	switch t.Algorithm {
	case ratelimit.TokenBucketAlgorithm:
		return t.Burst
	case ratelimit.LeakyBucketAlgorithm:
		return min(t.Limit, 1) * max(t.Burst, 1)
	}
	return t.Limit
}

type termsCache struct {
	mu     sync.RWMutex
	bySpec map[ratelimit.Spec]*terms
}

func (c *termsCache) of(s ratelimit.Spec) *terms {
	c.mu.RLock()
	t := c.bySpec[s]
	c.mu.RUnlock()
	if t != nil {
		return t
	}
	t = newTerms(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySpec == nil || len(c.bySpec) >= maxTerms {
		c.bySpec = map[ratelimit.Spec]*terms{}
	}
	c.bySpec[s] = t
	return t
}
