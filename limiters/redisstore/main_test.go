package redisstore_test

import (
	"context"
	"flag"
	"log"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides. The tests mostly wait for servers.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "150", "rapid.nofailfile": "true", "test.parallel": "12"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	goleak.VerifyTestMain(m, redistest.Lingering()...)
}

const (
	ms  = time.Millisecond
	day = 24 * time.Hour
	// generous is the timeout wherever the timeout is not the subject.
	generous = 20 * time.Second
)

type (
	charge = keytable.Charge
	spec   = ratelimit.Spec
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	if got != want {
		t.Helper() // only now, since it is slow and tests compare in long loops
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func limitOf(algorithm ratelimit.Algorithm, limit int, period time.Duration, burst int) *keytable.Limit {
	return must(keytable.NewLimit(spec{Algorithm: algorithm, Limit: limit, Period: period, Burst: burst}))
}

func token(limit int, period time.Duration, burst int) *keytable.Limit {
	return limitOf(ratelimit.TokenBucketAlgorithm, limit, period, burst)
}

func leaky(limit int, period time.Duration, burst int) *keytable.Limit {
	return limitOf(ratelimit.LeakyBucketAlgorithm, limit, period, burst)
}

func fixed(limit int, period time.Duration) *keytable.Limit {
	return limitOf(ratelimit.FixedWindowAlgorithm, limit, period, 0)
}

func sliding(limit int, period time.Duration) *keytable.Limit {
	return limitOf(ratelimit.SlidingWindowAlgorithm, limit, period, 0)
}

func atOnce(limit int) *keytable.Limit { return limitOf(ratelimit.ConcurrencyAlgorithm, limit, 0, 0) }

// daily gives nothing back while a test runs.
func daily(limit int) *keytable.Limit { return sliding(limit, day) }

func on(q *keytable.Limit, key, cost int) charge {
	return charge{Limit: q, ID: keytable.ID{Counter: 7, KeyHash: [2]uint64{uint64(key), 1}}, Group: 7, Cost: cost}
}

// periods returns a call to a rule that has several, and enforces the first.
func periods(key, cost int, limits ...*keytable.Limit) (call []charge) {
	for i, q := range limits {
		c := on(q, key, cost)
		if c.ID.Counter += uint64(i); i > 0 {
			c.Role = keytable.Counted
		}
		call = append(call, c)
	}
	return call
}

// open returns a Store that is closed with the test.
func open(t testing.TB, url string, options ...redisstore.Option) *redisstore.Store {
	t.Helper()
	s, err := redisstore.Open(url, append([]redisstore.Option{redisstore.WithTimeout(generous)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func openNodes(t testing.TB, n int, url string, options ...redisstore.Option) []*redisstore.Store {
	t.Helper()
	nodes := make([]*redisstore.Store, n)
	for i := range nodes {
		nodes[i] = open(t, url, options...)
	}
	for _, s := range nodes {
		redistest.Eventually(t, "every node knows of the others", func() bool { return s.Status().Up && s.Status().Nodes == n })
	}
	return nodes
}

func awaitUp(t testing.TB, up bool, nodes ...*redisstore.Store) {
	t.Helper()
	for _, s := range nodes {
		redistest.Eventually(t, "up is "+strconv.FormatBool(up), func() bool { return s.Status().Up == up })
	}
}

// passes makes a call so many times, and counts those that pass.
func passes(s *redisstore.Store, times int, call ...charge) (passed int) {
	for range times {
		if s.Take(context.Background(), append([]charge(nil), call...)) {
			passed++
		}
	}
	return passed
}

// hold makes a call that must pass, and returns it for a refund.
func hold(t testing.TB, s *redisstore.Store, call ...charge) []charge {
	t.Helper()
	if !s.Take(context.Background(), call) {
		t.Fatalf("refused: %+v", call)
	}
	return call
}

// left is what Redis has left of c's quota, after all that s has sent it.
func left(s *redisstore.Store, c charge) int {
	c.Cost = 0
	call := []charge{c}
	s.Peek(context.Background(), call)
	return call[0].Result.Remaining
}

// crowd runs so many callers on each node at once, and adds up what they return.
func crowd(nodes []*redisstore.Store, callers int, work func(s *redisstore.Store, caller int) int) int {
	var total atomic.Int64
	var running sync.WaitGroup
	for i := range callers * len(nodes) {
		running.Go(func() { total.Add(int64(work(nodes[i%len(nodes)], i))) })
	}
	running.Wait()
	return int(total.Load())
}

func neverFellBack(t testing.TB, nodes ...*redisstore.Store) {
	t.Helper()
	for _, s := range nodes {
		if status := s.Status(); !status.Up || status.Outages > 0 || status.DecidedAlone > 0 {
			t.Errorf("a node lost Redis: %+v", status)
		}
	}
}

// scriptRuns counts the scripts that the server has been asked to run.
func scriptRuns(server *redistest.Server) int {
	_, rest, _ := strings.Cut(server.Do("INFO", "commandstats"), "cmdstat_evalsha:calls=")
	calls, _, _ := strings.Cut(rest, ",")
	return must(strconv.Atoi(calls))
}
