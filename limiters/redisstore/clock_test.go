package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
)

func TestAClockThatIsSetBackRefusesNothingAndGivesNothingBack(t *testing.T) {
	t.Parallel()
	const s = time.Second
	server := redistest.Start(t)
	for _, step := range []time.Duration{2 * s, 30 * s, time.Hour} {
		node, spent := newSharedCounter(t, server, fmt.Sprint(step, ":")), []*keytable.Limit{token(1, day, 1), fixed(1, day), daily(1)}
		for i := range 40 {
			// The node's own clock never goes back.
			now := midnight.Add(2*time.Hour + time.Duration(i)*s/3)
			if node.setTime(now); i >= 10 {
				node.setRedisTime(now.Add(-step))
			}
			for key, q := range []*keytable.Limit{token(10, s, 4), fixed(10, s), sliding(10, s)} {
				equal(t, fmt.Sprint(q.Spec().Algorithm, " passed after ", step), passes(node.Store, 1, on(q, key+1, 1)), 1)
			}
			for key, q := range spent {
				equal(t, fmt.Sprint(q.Spec().Algorithm, " is spent after ", step), passes(node.Store, 1, on(q, key+10, 1)) == 0, i > 0)
			}
		}
	}
}

func TestAClockThatIsSetBackHoldsUpNoLeakyBucketOrLease(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	dead, node := newSharedCounter(t, server, ""), newSharedCounter(t, server, "")
	gap, slot := on(leaky(1, time.Second, 1), 1, 1), on(atOnce(1), 2, 1)
	hold(t, dead.Store, gap, slot)
	dead.Die()
	for i, at := range []time.Duration{0, 6 * time.Second} {
		node.setTime(midnight.Add(at))
		node.setRedisTime(midnight.Add(at - 30*time.Second))
		equal(t, "passed", passes(node.Store, 1, gap)+passes(node.Store, 1, slot), 2*i)
	}
	server.Do("ZADD", "v1:nodes", fmt.Sprint(time.Now().Add(time.Hour).UnixMilli()), "earlier")
	redistest.Eventually(t, "a node from before the step is not counted", func() bool { return server.Do("ZSCORE", "v1:nodes", "earlier") == "" })
}
