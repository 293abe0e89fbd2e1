package redisstore_test

import (
	"context"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/internal/testkit/testport"
	"github.com/adaptived/adaptived/limiters/redisstore"
	"github.com/adaptived/adaptived/signals"
)

func TestNodesAdmitExactlyTheQuota(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := openNodes(t, 3, server.URL())
	for key, q := range []*keytable.Limit{token(1, day, 500), fixed(500, 3000*day), daily(500), atOnce(500)} {
		equal(t, q.Spec().Algorithm.String(), crowd(nodes, 16, func(s *redisstore.Store, _ int) int { return passes(s, 20, on(q, key, 1)) }), 500)
	}
	equal(t, "leaky", crowd(nodes, 16, func(s *redisstore.Store, _ int) int { return passes(s, 5, on(leaky(1, day, 1), 9, 1)) }), 1)
	wantAllOrNothing(t, nodes)
	neverFellBack(t, nodes...)
}

// wantAllOrNothing checks that the calls which their own quota refuses use up none of a common one.
func wantAllOrNothing(t *testing.T, nodes []*redisstore.Store) {
	t.Helper()
	common, own := on(daily(100_000), 100, 1), daily(5)
	passed := crowd(nodes, 8, func(s *redisstore.Store, caller int) int { return passes(s, 20, common, on(own, 101+caller%4, 1)) })
	equal(t, "passed", passed, 4*5)
	for _, s := range nodes {
		left(s, common)
	}
	equal(t, "the common quota", left(nodes[0], common), 100_000-passed)
}

func TestADryRunNeedsRoomAndTakesNone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, slot, q := open(t, server.URL()), on(atOnce(1), 1, 1), daily(100)
	look := slot
	look.DryRun = true
	check := func(spend charge) {
		t.Helper()
		equal(t, "passed", passes(s, 3, look, spend)+passes(s, 3, spend, look), 6)
		held := hold(t, s, slot)
		equal(t, "passed while the slot is held", passes(s, 3, look, spend)+passes(s, 3, spend, look), 0)
		s.Refund(held)
		equal(t, "left", left(s, spend), 94)
	}
	check(on(q, 2, 1))
	neverFellBack(t, s)
	s.Close()
	check(on(q, 3, 1))
}

func TestAFullConcurrencyQuotaIsRecalled(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	owner, other, slot := open(t, server.URL()), open(t, server.URL()), on(atOnce(1), 1, 1)
	hasRoom := func(s *redisstore.Store) bool {
		call := []charge{slot}
		s.Recall(call)
		return call[0].Result.OK
	}
	equal(t, "room at first", hasRoom(owner), true)
	held := hold(t, owner, slot)
	equal(t, "passed", passes(other, 1, slot), 0)
	equal(t, "room, to the node that was refused", hasRoom(other), false)
	equal(t, "room, to the owner", hasRoom(owner), false)
	owner.Refund(held)
	equal(t, "room once it is given back", hasRoom(owner), true)
	neverFellBack(t, owner, other)
}

func TestConcurrentCallsShareRoundTrips(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	nodes, c := openNodes(t, 1, proxy.URL()), on(daily(1000), 1, 1)
	proxy.Delay(100 * ms)
	before := scriptRuns(server)
	equal(t, "passed", crowd(nodes, 600, func(s *redisstore.Store, _ int) int { return passes(s, 1, c) }), 600)
	if runs := scriptRuns(server) - before; runs > 100 {
		t.Errorf("600 calls took %d runs of the script", runs)
	}
}

func TestACallMayHaveVeryManyCharges(t *testing.T) {
	t.Parallel()
	s, q := open(t, redistest.Start(t).URL()), daily(2)
	call := make([]charge, 9000)
	for i := range call {
		call[i] = on(q, i, 1)
	}
	equal(t, "passed", passes(s, 3, call...), 2)
	equal(t, "the last key", left(s, call[len(call)-1]), 0)
	neverFellBack(t, s)
}

func TestARefusalIsRepeatedWithoutRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, c := open(t, server.URL(), redisstore.WithRefusalLife(time.Hour)), on(daily(1), 1, 1)
	first := hold(t, s, c)
	before := scriptRuns(server)
	equal(t, "passed", passes(s, 1000, c), 0)
	if runs := scriptRuns(server) - before; runs > 100 {
		t.Errorf("1000 refusals took %d runs of the script", runs)
	}
	s.Refund(first)
	equal(t, "after a refund", passes(s, 3, c), 1)
	equal(t, "after the limit is raised", passes(s, 3, on(daily(3), 1, 1)), 2)
}

func TestAnotherNodesRefundIsSeenSoon(t *testing.T) {
	t.Parallel()
	nodes, c := openNodes(t, 2, redistest.Start(t).URL()), on(daily(1), 1, 1)
	call := hold(t, nodes[0], c)
	equal(t, "passed", passes(nodes[1], 3, c), 0)
	nodes[0].Refund(call)
	left(nodes[0], c)
	time.Sleep(101 * ms)
	equal(t, "after the refund", passes(nodes[1], 3, c), 1)
}

func TestAFlushedScriptCacheGoesUnnoticed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes, q := openNodes(t, 1, server.URL()), sliding(10, time.Hour)
	for key, callers := range []int{1, 10} {
		equal(t, "before", passes(nodes[0], 4, on(q, key, 1)), 4)
		server.Do("SCRIPT", "FLUSH")
		equal(t, "after", crowd(nodes, callers, func(s *redisstore.Store, _ int) int { return passes(s, 10/callers, on(q, key, 1)) }), 6)
	}
	neverFellBack(t, nodes...)
}

func keysOf(server *redistest.Server, pattern string) []string {
	return strings.Fields(server.Do("KEYS", pattern))
}

func TestEveryKeyExpires(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, c := open(t, server.URL()), on(fixed(5, 200*ms), 0, 1)
	wantExpiries := func() {
		t.Helper()
		for _, key := range keysOf(server, "*") {
			if server.Do("PTTL", key) == "-1" {
				t.Errorf("%s never expires", key)
			}
		}
	}
	spent := on(daily(5), 99, 5)
	hold(t, s, spent)
	key := keysOf(server, "*:q:*")[0]
	server.Do("PERSIST", key)
	equal(t, "another node passes", passes(open(t, server.URL()), 1, spent), 0)
	wantExpiries()

	for _, planted := range [][]string{{"SET", key, "5"}, {"RPUSH", key, "5"}} {
		server.Do("DEL", key)
		server.Do(planted...)
		equal(t, "with something else in the key", passes(open(t, server.URL()), 2, spent), 1)
		wantExpiries()
	}

	limits := []*keytable.Limit{c.Limit, sliding(5, 20*ms), token(5, 20*ms, 5), token(0, day, 5), leaky(5, 20*ms, 1), atOnce(5)}
	for i := range 1000 {
		passes(s, 1, on(limits[i%len(limits)], i%len(limits), 1))
	}
	wantExpiries()
	time.Sleep(500 * ms)
	c.Cost = 5
	equal(t, "a window later", passes(s, 1, c), 1)
	neverFellBack(t, s)
}

func TestAKeyLivesUntilItsQuotaIsBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL())
	for _, q := range []*keytable.Limit{token(7, day, 20), leaky(7, day, 20), fixed(20, 3000*day), daily(20)} {
		server.Do("FLUSHALL")
		start := time.Now()
		reset := hold(t, s, on(q, 1, 9))[0].Reset
		life := time.Duration(must(strconv.Atoi(server.Do("PTTL", keysOf(server, "*:q:*")[0])))) * ms
		if life < reset-time.Since(start) || life > reset+day/10+3*time.Second {
			t.Errorf("%v: the key lives %v, and the quota is back in %v", q.Spec().Algorithm, life, reset)
		}
	}
	for _, limits := range [][]*keytable.Limit{{daily(9), sliding(9, time.Minute)}, {sliding(9, time.Minute), daily(9)}} {
		server.Do("FLUSHALL")
		wantADay := func() {
			if life := must(strconv.Atoi(server.Do("TTL", keysOf(server, "*:q:*")[0]))); life < 86400 {
				t.Errorf("a key with two periods lives %d s", life)
			}
		}
		hold(t, s, periods(1, 1, limits...)...)
		call := hold(t, s, periods(1, 1, limits...)...)
		wantADay()
		s.Refund(call)
		left(s, on(daily(1), 2, 0))
		wantADay()
	}
}

func TestTimeIsRediss(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	ahead := newSharedCounter(t, server, "")
	// This node's clock is 30 s off, and gains a second at each call.
	var gained atomic.Int64
	wild := open(t, server.URL(), redisstore.WithPrefix(""), redisstore.WithScriptClock(ahead.clockKey),
		redisstore.WithNodeClock(func() time.Duration { return time.Duration(30+gained.Load()) * time.Second }))
	c, passed := on(token(1, time.Second, 10), 1, 1), 0
	for i := range 50 {
		ahead.setTime(midnight.Add(time.Duration(i) * 19 * ms))
		gained.Add(1)
		passed += passes(ahead.Store, 1, c) + passes(wild, 1, c)
	}
	equal(t, "passed", passed, 10)
}

// Later releases must read these values, or change the version in the keys.
func TestTheStoredFormat(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	const (
		zero, three = "0000000000000000", "0000000000000840"
		limit       = "0000000000002440" + "00000000389c8c41" // 10 in 60,000,000 µs
		at          = "008959515ae81a43"                      // a second after midnight
		start       = "00801c515ae81a43"
	)
	for i, test := range []struct {
		limit      *keytable.Limit
		key, value string
		remaining  int
	}{
		{token(10, time.Minute, 10), "q:0000000000000007:00000000000000000000000000000001", "01" + limit + "0000000000002440" + at + three + zero, 7},
		{leaky(10, time.Minute, 10), "q:0000000000000007:00000000000000010000000000000001", "02" + limit + "0000000000002440" + at + three + zero, 0},
		{fixed(10, time.Minute), "q:0000000000000007:00000000000000020000000000000001", "03" + limit + zero + start + three + zero, 7},
		{sliding(10, time.Minute), "q:0000000000000007:00000000000000030000000000000001", "04" + limit + zero + at + three + strings.Repeat(zero, 11), 7},
		// The node's name, its slots, and the end of its lease.
		{atOnce(10), "c:0000000000000007:00000000000000040000000000000001", "00b68a525ae81a43", 7},
	} {
		s, c, key := newSharedCounter(t, server, redisstore.DefaultPrefix), on(test.limit, i, 3), "adaptived:v1:"+test.key
		s.setTime(midnight.Add(time.Second))
		hold(t, s.Store, c)
		stored := hex.EncodeToString([]byte(server.Do("GET", key)))
		if test.limit.Spec().Algorithm == ratelimit.ConcurrencyAlgorithm {
			stored, test.value = strings.Repeat("ab", 8)+stored[16:], strings.Repeat("ab", 8)+three+test.value
		}
		equal(t, key, stored, test.value)
		s.Die()

		server.Do("SET", key, string(must(hex.DecodeString(test.value))))
		reader := newSharedCounter(t, server, redisstore.DefaultPrefix)
		reader.setTime(midnight.Add(time.Second))
		equal(t, "what is left of "+key, left(reader.Store, c), test.remaining)
	}

	s := newSharedCounter(t, server, "periods:")
	s.setTime(midnight.Add(time.Second))
	hold(t, s.Store, periods(0, 3, fixed(10, day), fixed(10, time.Minute))...)
	equal(t, "two periods", hex.EncodeToString([]byte(server.Do("GET", "periods:v1:q:0000000000000007:00000000000000000000000000000001"))),
		"03"+limit+zero+start+three+zero+"03"+"0000000000002440"+"00000060d71d3442"+zero+start+three+zero)
	hold(t, s.Store, on(fixed(10, time.Minute), 1, 10))
	hold(t, s.Store, on(token(10, time.Minute, 7), 1, 0))
	const seven, windowEnd = "0000000000001c40", "009c6a5f5ae81a43"
	equal(t, "a bucket with a carry-over", hex.EncodeToString([]byte(server.Do("GET", "periods:v1:q:0000000000000007:00000000000000010000000000000001"))),
		"01"+limit+seven+at+seven+zero+three+windowEnd)
	equal(t, "the nodes' key", server.Do("TYPE", "adaptived:v1:nodes"), "zset")
}

func TestSlotsLastWhileTheirNodeLives(t *testing.T) {
	t.Parallel()
	nodes, q := openNodes(t, 3, redistest.Start(t).URL()), atOnce(3)
	// More keys than one batch renews.
	const keys = 600
	calls := make([][]charge, keys)
	for i := range calls {
		calls[i] = hold(t, nodes[0], on(q, i, 1))
	}
	last := on(q, keys-1, 1)
	hold(t, nodes[1], on(q, keys-1, 2))
	equal(t, "passed", passes(nodes[2], 1, last), 0)
	nodes[1].Die()
	redistest.Eventually(t, "the dead node's slots are free", func() bool { return left(nodes[2], last) > 0 })
	time.Sleep(time.Second)
	equal(t, "the live node's slot is kept", left(nodes[2], last), 2)
	equal(t, "and its first", left(nodes[2], on(q, 0, 1)), 2)
	equal(t, "nodes", nodes[2].Status().Nodes, 2)

	nodes[0].Refund(calls[keys-1])
	nodes[0].Close()
	equal(t, "after a refund and a close", left(nodes[2], last), 3)
}

func TestSlotsAreNeverExceededOrLeaked(t *testing.T) {
	t.Parallel()
	nodes, c := openNodes(t, 3, redistest.Start(t).URL()), on(atOnce(5), 1, 1)
	var inFlight atomic.Int32
	passed := crowd(nodes, 8, func(s *redisstore.Store, caller int) (passed int) {
		for i := range 60 {
			// Some callers give up about when the answer comes.
			ctx, cancel := context.WithTimeout(context.Background(), []time.Duration{generous, time.Duration(i) * 20 * time.Microsecond}[caller%2])
			if call := []charge{c}; s.Take(ctx, call) {
				if n := inFlight.Add(1); n > 5 {
					t.Errorf("%d calls are in flight", n)
				}
				time.Sleep(200 * time.Microsecond)
				inFlight.Add(-1)
				s.Refund(call)
				passed++
			}
			cancel()
		}
		return passed
	})
	if passed <= 5 {
		t.Errorf("only %d calls passed", passed)
	}
	for _, s := range nodes {
		left(s, c)
		left(s, c)
	}
	equal(t, "free", left(nodes[0], c), 5)
	neverFellBack(t, nodes...)
}

func TestACallerThatGivesUpIsRefusedAndChargedNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, call := open(t, server.URL()), []charge{on(daily(5), 1, 1), on(atOnce(5), 2, 1)}
	server.Freeze()
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(20*ms, cancel)
	equal(t, "ok", s.Take(ctx, call), false)
	server.Thaw()
	left(s, call[0]) // the refunds follow this
	for _, c := range call {
		equal(t, "made", c.Made, false)
		equal(t, "left", left(s, c), 5)
	}
	neverFellBack(t, s)
}

func TestLimitersShareARule(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	policy := func(limit float64) adaptive.Policy {
		return adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(limit, day), Shared: true}}}
	}
	var nodes []*adaptive.Limiter
	for _, s := range openNodes(t, 2, server.URL()) {
		l := must(adaptive.New(withNoLoad(), adaptive.WithStore(s), adaptive.WithPolicy(policy(5))))
		t.Cleanup(func() { l.Close() })
		nodes = append(nodes, l)
	}
	admitted := func(key string) (n int) {
		for i := range 20 {
			if _, err := nodes[i%2].Allow(t.Context(), adaptive.Request{Key: key}); err == nil {
				n++
			} else if !errors.Is(err, adaptive.ErrLimited) {
				t.Error(err)
			}
		}
		return n
	}
	for _, key := range []string{"secret", "{secret}", "secret\r\n\x00\xff", ""} {
		equal(t, strconv.Quote(key), admitted(key), 5)
	}
	equal(t, "keys in the clear", server.Do("KEYS", "*secret*"), "")
	equal(t, "reload", nodes[0].SetPolicy(policy(8)), nil)
	equal(t, "with one node reloaded", admitted("secret"), 3)
}

func TestDecidingWithoutARoundTripAllocatesNothing(t *testing.T) {
	up := open(t, redistest.Start(t).URL(), redisstore.WithRefusalLife(time.Hour))
	down := open(t, "redis://"+testport.Reserve(t))
	for _, s := range []*redisstore.Store{up, down} {
		call := hold(t, s, on(daily(1), 1, 1), on(token(1, day, 1), 2, 1))
		equal(t, "allocations to refuse", testing.AllocsPerRun(1000, func() { s.Take(context.Background(), call) }), 0)
	}
	call := append(periods(3, 1, daily(9), sliding(9, time.Hour)), on(token(1, day, 1), 4, 1))
	equal(t, "allocations to pass and refund", testing.AllocsPerRun(1000, func() { down.Refund(hold(t, down, call...)) }), 0)
}

func TestARefusalAllowsForEverySpentRule(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).URL(), redisstore.WithRefusalLife(time.Hour))
	for _, shared := range []bool{false, true} {
		l := must(adaptive.New(withNoLoad(), adaptive.WithStore(s), adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{
			{Name: "hourly", Per: []string{"key"}, Limit: adaptive.Per(2, time.Hour), Shared: shared, OnLimit: adaptive.Degrade},
			{Name: "daily", Per: []string{"key"}, Limit: adaptive.Per(3, day), Shared: true},
		}})))
		t.Cleanup(l.Close)
		r := adaptive.Request{Key: strconv.FormatBool(shared), Cost: 2}
		must(l.Allow(t.Context(), r))
		d, err := l.Allow(t.Context(), r)
		equal(t, "error", err, adaptive.ErrLimited)
		equal(t, "rule", d.Rule, "daily")
		equal(t, "degraded", d.Degrade, false)
		equal(t, "told to wait for most of a day", d.RetryAfter > day/2, true)

		r.Cost = 1
		d, _ = l.Allow(t.Context(), r)
		equal(t, "the rule, for a cost that fits the day", d.Rule, "hourly")
		equal(t, "degraded by it alone", d.Degrade, true)
	}
}

func TestAnOutageIsNamedAsTheCauseOfARefusal(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).URL())
	s.Close()
	l := must(adaptive.New(withNoLoad(), adaptive.WithStore(s), adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{
		{Name: "r", Limit: adaptive.Per(3, day), Shared: true, OnOutage: keytable.RefuseAll},
	}})))
	t.Cleanup(l.Close)
	if e := must(l.Explain(t.Context(), adaptive.Request{})); !strings.Contains(e.Summary, "out of reach, so this node goes by on_outage: refuse") {
		t.Errorf("the summary is %q", e.Summary)
	}
}

func TestRetryAfterAllowsForWhatDidNotFitInAFasterBucket(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).URL())
	equal(t, "passes", passes(s, 10, on(sliding(10, day), 1, 1)), 10)
	equal(t, "passes at a small bucket", passes(s, 1, on(token(24, day, 5), 1, 1)), 0)
	// The slower bucket has room for this in 5 hours, but for one token that is carried over for a day.
	call := []charge{on(token(1, day, 6), 1, 6)}
	equal(t, "passes at a slower one", s.Take(t.Context(), call), false)
	equal(t, "told to wait for most of a day", call[0].Result.RetryAfter > day/2, true)
}

type noLoad struct{}

func (noLoad) Read() signals.Reading { return signals.Reading{} }

// withNoLoad keeps the CPU that the other tests use from braking a Limiter.
func withNoLoad() adaptive.Option { return adaptive.WithSignals(noLoad{}) }
