package redisstore_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// outage keeps the nodes from Redis while it calls meanwhile. Redis keeps its keys.
func outage(t *testing.T, server *redistest.Server, nodes []*redisstore.Store, meanwhile func()) {
	t.Helper()
	server.Do("ACL", "SETUSER", "default", "-evalsha")
	awaitUp(t, false, nodes...)
	meanwhile()
	server.Do("ACL", "SETUSER", "default", "+evalsha")
	awaitUp(t, true, nodes...)
}

func TestAnOutageGivesNoQuotaTwice(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes, q := openNodes(t, 3, server.URL()), daily(30)
	limits := []*keytable.Limit{token(1, day, 30), fixed(30, 3000*day), q}
	for key, q := range limits {
		hold(t, nodes[0], on(q, key, 6))
	}
	const manyKeys = 1000
	twoPeriods := periods(10, 1, sliding(60, time.Hour), q)
	outage(t, server, nodes, func() {
		for key, q := range limits {
			equal(t, "passed in the outage", passes(nodes[0], 30, on(q, key, 1))+passes(nodes[1], 4, on(q, key, 1)), 8+4)
		}
		equal(t, "with two periods", passes(nodes[0], 7, twoPeriods...), 7)
		hold(t, nodes[0], on(q, 11, 2))
		nodes[0].Refund(hold(t, nodes[0], on(q, 11, 3)))
		hold(t, nodes[0], on(q, 12, 25))
		hold(t, nodes[0], during(keytable.AllowAll, on(q, 13, 1)))
		equal(t, "refused by another rule", passes(nodes[0], 1, on(q, 14, 1), on(q, 2, 1)), 0)
		for i := range manyKeys {
			hold(t, nodes[1], on(q, 100+i, 1))
		}
	})
	for key, q := range limits {
		equal(t, q.Spec().Algorithm.String(), passes(nodes[2], 30, on(q, key, 1)), 30-6-8-4)
	}
	nodes[0].Close()
	nodes[1].Close()
	hold(t, nodes[2], twoPeriods...)
	equal(t, "left of two periods", [2]int{twoPeriods[0].Result.Remaining, twoPeriods[1].Result.Remaining}, [2]int{60 - 8, 30 - 8})
	for key, want := range map[int]int{11: 28, 12: 5, 13: 30, 14: 30} {
		equal(t, "left", left(nodes[2], on(q, key, 1)), want)
	}
	for i := range manyKeys {
		equal(t, "left of one of many", left(nodes[2], on(q, 100+i, 1)), 29)
	}
}

func TestWhatHasComeBackDuringAnOutageIsNotCharged(t *testing.T) {
	t.Parallel()
	const s, minute = time.Second, time.Minute
	server := redistest.Start(t)
	node := newSharedCounter(t, server, "")
	bucket, window, slide := token(1, 10*s, 10), fixed(10, minute), sliding(10, minute)
	outage(t, server, []*redisstore.Store{node.Store}, func() {
		for at := time.Duration(0); at < 10*minute; at += 2 * minute {
			node.setTime(midnight.Add(at))
			hold(t, node.Store, on(bucket, 1, 9), on(window, 2, 9), on(slide, 3, 9))
		}
		node.setTime(midnight.Add(10*minute - s))
		hold(t, node.Store, on(window, 4, 9))
		node.setTime(midnight.Add(10 * minute))
		hold(t, node.Store, on(bucket, 1, 8), on(window, 2, 3), on(slide, 3, 4))
		node.setTime(midnight.Add(10*minute + 30*s))
	})
	equal(t, "a bucket", left(node.Store, on(bucket, 1, 0)), 5)
	equal(t, "a fixed window", left(node.Store, on(window, 2, 0)), 7)
	equal(t, "a sliding window", left(node.Store, on(slide, 3, 0)), 6)
	equal(t, "the window before", left(node.Store, on(window, 4, 0)), 10)
	node.setTime(midnight.Add(11*minute + 6*s))
	equal(t, "a sliding window, a period after the call", left(node.Store, on(slide, 3, 0)), 10)
}

func TestUnsyncedUsageIsBounded(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL(), redisstore.WithMaxKeys(10))
	outage(t, server, []*redisstore.Store{s}, func() {
		for i := range 100 {
			hold(t, s, on(daily(1000), i, 1))
		}
	})
	s.Close()
	equal(t, "keys synced", len(keysOf(server, "*:q:*")), 10)
}

func TestACallPastAGatewaysDeadlineIsCountedOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, call := open(t, server.URL()), []charge{on(daily(5), 1, 1)}
	call[0].DeadlineFallback = true
	server.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), ms)
	defer cancel()
	equal(t, "passed", s.Take(ctx, call), true)
	server.Thaw()
	left(s, call[0]) // the refund and the unsynced usage follow this
	s.Close()
	equal(t, "left", left(open(t, server.URL()), call[0]), 4)
}

func TestCallsThatPassTogetherInAnOutageAreAllCounted(t *testing.T) {
	t.Parallel()
	const keys, callers = 2000, 8
	server := redistest.Start(t)
	nodes, q := openNodes(t, 1, server.URL()), daily(2*callers)
	outage(t, server, nodes, func() {
		for key := range keys {
			var together sync.WaitGroup
			for range callers {
				together.Go(func() { passes(nodes[0], 1, on(q, key, 1)) })
			}
			together.Wait()
		}
	})
	for key := range keys {
		equal(t, "left", left(nodes[0], on(q, key, 1)), callers)
	}
}

func TestAWindowThatOnlyCountsIsSyncedBeyondItsLimit(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := openNodes(t, 1, server.URL())
	call := periods(1, 1, sliding(30, time.Hour), daily(5))
	outage(t, server, nodes, func() { equal(t, "passed in the outage", passes(nodes[0], 10, call...), 10) })
	equal(t, "passed once the day's limit is 25", passes(nodes[0], 30, periods(1, 1, daily(25), sliding(30, time.Hour))...), 15)
}
