package redisstore_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
)

// eachQuota runs a test for each timed algorithm, in a Table and in Redis. A
// leaky bucket passes one call at a time, whatever its limit.
func eachQuota(t *testing.T, test func(t *testing.T, c counter, per func(limit int, period time.Duration) *keytable.Limit, together func(limit int) int)) {
	t.Parallel()
	server := redistest.Start(t)
	for algorithm := ratelimit.TokenBucketAlgorithm; algorithm <= ratelimit.SlidingWindowAlgorithm; algorithm++ {
		per := func(limit int, period time.Duration) *keytable.Limit {
			if algorithm.IsBucket() {
				return limitOf(algorithm, limit, period, limit)
			}
			return limitOf(algorithm, limit, period, 0)
		}
		together := func(limit int) int {
			if algorithm == ratelimit.LeakyBucketAlgorithm {
				return 1
			}
			return limit
		}
		for name, c := range map[string]counter{"Table": newLocalCounter(), "Store": newSharedCounter(t, server, fmt.Sprint(algorithm, ":"))} {
			c.setTime(midnight)
			t.Run(fmt.Sprint(algorithm, "/", name), func(t *testing.T) { test(t, c, per, together) })
		}
	}
}

func passedOf(calls int, c counter, q *keytable.Limit) (passed int) {
	for range calls {
		if decide(c, false, []charge{on(q, 1, 1)}) {
			passed++
		}
	}
	return passed
}

func TestCallsAtOneInstantAllCountInEveryQuota(t *testing.T) {
	eachQuota(t, func(t *testing.T, c counter, per func(int, time.Duration) *keytable.Limit, together func(int) int) {
		q := per(5, 10*time.Second)
		equal(t, "passed at once", passedOf(20, c, q), together(5))
		c.setTime(midnight.Add(time.Second))
		equal(t, "passed a second later", passedOf(20, c, q), 0)
		c.setTime(midnight.Add(11 * time.Second))
		equal(t, "passed once they have faded", passedOf(20, c, q), together(5))
	})
}

// A Store's times cannot swing: Redis reads its clock in order, so an earlier time means that it was set.
func TestSwingingTimesRefillNoQuotaInATable(t *testing.T) {
	const period = 10 * time.Second
	for q, want := range map[*keytable.Limit]int{token(10, period, 10): 10, leaky(10, period, 10): 1, fixed(10, period): 10, sliding(10, period): 10} {
		c, passed := newLocalCounter(), 0
		for range 10 {
			for _, at := range []time.Duration{100 * time.Second, 80 * time.Second} {
				c.setTime(midnight.Add(at))
				passed += passedOf(1, c, q)
			}
		}
		equal(t, "passed while swinging", passed, want)
	}
}

func TestLongIdleRefillsOnlyTheLimitOfEveryQuota(t *testing.T) {
	eachQuota(t, func(t *testing.T, c counter, per func(int, time.Duration) *keytable.Limit, together func(int) int) {
		q := per(1000, time.Millisecond)
		for _, idle := range []time.Duration{0, 12 * time.Hour, 70 * 365 * day} {
			c.setTime(midnight.Add(idle))
			var passed atomic.Int64
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() { passed.Add(int64(passedOf(11, c, q))) })
			}
			callers.Wait()
			equal(t, fmt.Sprint("passed after ", idle), int(passed.Load()), together(1000))
		}
	})
}

func TestALoweredLimitLeavesNoQuotaItsOldAllowance(t *testing.T) {
	eachQuota(t, func(t *testing.T, c counter, per func(int, time.Duration) *keytable.Limit, together func(int) int) {
		passedOf(3, c, per(10, time.Second))
		lower := per(5, time.Second)
		if passed := passedOf(10, c, lower); passed > together(5) {
			t.Errorf("%d passed at once", passed)
		}
		c.setTime(midnight.Add(2 * time.Second))
		equal(t, "passed later", passedOf(10, c, lower), together(5))
	})
}
