package redisstore_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// node is a limiter with a store of its own.
type node struct {
	*adaptive.Limiter
	store *redisstore.Store
}

func startNode(t *testing.T, url, stateFile string, p adaptive.Policy, options ...redisstore.Option) node {
	t.Helper()
	store := open(t, url, options...)
	n := node{must(adaptive.New(withNoLoad(), adaptive.WithStore(store), adaptive.WithStateFile(stateFile), adaptive.WithLogger(slog.New(slog.DiscardHandler)))), store}
	t.Cleanup(n.stop)
	equal(t, "loading the policy", n.SetPolicy(p), nil)
	return n
}

func (n node) stop() {
	n.Close()
	n.store.Close()
}

func (n node) passes(t *testing.T, calls int, key string) (passed int) {
	for range calls {
		if _, err := n.Allow(t.Context(), adaptive.Request{Key: key}); err == nil {
			passed++
		}
	}
	return passed
}

func perUser(count float64, period time.Duration) adaptive.Policy {
	return adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(count, period), Shared: true}}}
}

func awaitReturn(t *testing.T, nodes ...*redisstore.Store) {
	t.Helper()
	for _, s := range nodes {
		redistest.Eventually(t, "the node is back", func() bool { status := s.Status(); return status.Up && status.Outages > 0 })
	}
}

func TestWhatRedisForgetsIsPutBackOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := openNodes(t, 3, documentedUser(server))
	limits := []*keytable.Limit{token(1, day, 30), fixed(30, 3000*day), daily(30)}
	for key, q := range limits {
		for _, s := range nodes {
			hold(t, s, on(q, key, 4))
		}
	}
	spent, gap, twoPeriods := on(daily(30), 10, 1), on(leaky(1, day, 1), 11, 1), periods(12, 1, daily(9), sliding(20, time.Hour))
	equal(t, "passed", passes(nodes[0], 40, spent)+passes(nodes[0], 2, gap)+passes(nodes[0], 5, twoPeriods...), 30+1+5)
	nodes[0].Refund(hold(t, nodes[0], on(daily(30), 13, 5)))
	left(nodes[0], spent)
	const manyKeys = 1000
	for i := range manyKeys {
		hold(t, nodes[1], on(daily(30), 100+i, 1))
	}

	server.Kill()
	awaitUp(t, false, nodes...)
	// The node that knows least adds to what the others know.
	for key, q := range limits {
		hold(t, nodes[0], on(q, key, 2))
	}
	server.Restart()
	documentedUser(server)
	awaitUp(t, true, nodes...)
	witness := open(t, server.URL())
	for key, q := range limits {
		equal(t, q.Spec().Algorithm.String(), left(witness, on(q, key, 0)), 30-3*4-2)
	}
	equal(t, "passed when spent", passes(witness, 1, spent)+passes(witness, 1, gap), 0)
	equal(t, "passed with two periods", passes(witness, 9, twoPeriods...), 4)
	equal(t, "left after a refund", left(witness, on(daily(30), 13, 0)), 30)
	for i := range manyKeys {
		equal(t, "left of one of many", left(witness, on(daily(30), 100+i, 0)), 29)
	}
}

func TestALossThatBreaksNoCallIsNoticed(t *testing.T) {
	t.Parallel()
	server, empty := redistest.Start(t), redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	s, c := open(t, proxy.URL(), redisstore.WithRefusalLife(0)), on(daily(30), 1, 1)
	equal(t, "passed", passes(s, 40, c), 30)
	s.ReadInBackground()
	proxy.Point(empty)
	server.Kill()
	time.Sleep(20 * ms)
	equal(t, "passed at once", passes(s, 5, c), 0)
	awaitReturn(t, s)
	equal(t, "passed afterwards", passes(s, 5, c), 0)
}

func TestAFlushGivesQuotasBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, c := open(t, server.URL()), on(daily(30), 1, 1)
	equal(t, "passed", passes(s, 40, c), 30)
	server.Do("FLUSHALL")
	s.Beat()
	left(s, c)
	neverFellBack(t, s)
	server.Restart()
	awaitReturn(t, s)
	equal(t, "left", left(s, c), 30)
}

func TestAFullBackupKeepsTheMostSpent(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, q := open(t, server.URL(), redisstore.WithMaxKeys(10)), daily(30)
	for key := range 100 {
		if hold(t, s, on(q, key, 1)); key == 50 {
			hold(t, s, on(q, 1000, 30))
		}
	}
	server.Restart()
	awaitReturn(t, s)
	equal(t, "keys", len(keysOf(server, "*:q:*")), 10)
	equal(t, "left", left(s, on(q, 1000, 0)), 0)
}

func TestStartsInOneOutageHaveOneShare(t *testing.T) {
	t.Parallel()
	server, file, p := redistest.Start(t), filepath.Join(t.TempDir(), "state"), perUser(30, day)
	// Another service has the plain keys, so the node must find its own again.
	other := startNode(t, server.URL(), "", perUser(5, time.Hour))
	n, peer := startNode(t, server.URL(), file, p), startNode(t, server.URL(), "", p)
	equal(t, "passed", n.passes(t, 40, "spent-before"), 30)
	redistest.Eventually(t, "the node knows of its peer", func() bool { return n.store.Status().Nodes == 2 })
	outage(t, server, []*redisstore.Store{other.store, peer.store}, func() {
		awaitUp(t, false, n.store)
		for _, want := range []int{6, 6, 3, 0} {
			equal(t, "passed", n.passes(t, 6, "alice"), want)
			n.stop()
			n = startNode(t, server.URL(), file, p)
		}
		equal(t, "passed of a key that was spent", n.passes(t, 6, "spent-before"), 0)
		n.stop()
		if text := string(must(os.ReadFile(file))); strings.Contains(text, "alice") {
			t.Error("the state file has a key as text")
		}
		server.Do("ACL", "SETUSER", "default", "+evalsha")
		n = startNode(t, server.URL(), file, p)
		equal(t, "passed once Redis is back", n.passes(t, 40, "alice"), 15)
		n.stop()
		n = startNode(t, server.URL(), file, perUser(40, day))
		equal(t, "passed after a further start", n.passes(t, 40, "alice"), 10)
	})
	equal(t, "passed at the other service", other.passes(t, 9, "alice"), 5)
}
