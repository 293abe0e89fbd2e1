package redisstore_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

func during(outage keytable.OnOutage, c charge) charge { c.OnOutage = outage; return c }

// logBuffer is a log that a test can read.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBuffer) option() redisstore.Option {
	return redisstore.WithLogger(slog.New(slog.NewTextHandler(b, nil)))
}

// brief is a timeout that tests wait out. It is long enough that a loaded
// machine does not pass for Redis being slow.
const brief = 400 * ms

func TestOnlyTheFirstCallsWaitForARedisThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"frozen", "slow", "silent from the start"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			proxy := redistest.StartProxy(t, server)
			if fault == "silent from the start" {
				server.Freeze()
			}
			s := open(t, proxy.URL(), redisstore.WithTimeout(brief))
			switch fault {
			case "frozen":
				awaitUp(t, true, s)
				server.Freeze()
			case "slow":
				awaitUp(t, true, s)
				proxy.Delay(2 * brief)
			}
			// The shortest wait shows the timeout, whatever else has held up the others.
			waited, shortest := 0, ratelimit.Never
			for outage, want := range map[keytable.OnOutage]int{keytable.EnforceShare: 10, keytable.AllowAll: 100, keytable.RefuseAll: 0} {
				c, passed := during(outage, on(sliding(10, time.Hour), int(outage), 1)), 0
				for range 100 {
					wasUp, start := s.Status().Up, time.Now()
					passed += passes(s, 1, c)
					if wasUp {
						waited, shortest = waited+1, min(shortest, time.Since(start))
					}
				}
				equal(t, outage.String(), passed, want)
			}
			if status := s.Status(); waited > 3 || waited > 1 && shortest > brief*5/2 || status.Up || status.Error == "" || status.DecidedAlone != 300 {
				t.Errorf("%d calls waited %v or more, and the status is %+v", waited, shortest, status)
			}
			server.Thaw()
			proxy.Delay(0)
			awaitUp(t, true, s)
		})
	}
}

func TestAHeartbeatThatGetsNoAnswerDoesNotResetTheTimeouts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, c := openNodes(t, 1, server.URL(), redisstore.WithTimeout(2*brief))[0], on(daily(9), 1, 1)
	server.Freeze()
	passes(s, 1, c)
	s.Beat()
	passes(s, 2, c)
	equal(t, "up after three timeouts", s.Status().Up, false)
	server.Thaw() // or Close waits for the heartbeat
}

func TestAPauseIsNotAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	nodes := openNodes(t, 1, server.URL(), redisstore.WithTimeout(2*brief))
	s, rate, slot := nodes[0], on(daily(1000), 1, 1), during(keytable.RefuseAll, on(atOnce(1000), 2, 1))
	server.Freeze()
	// With a context that can end no caller reads the connection itself, so it stays open.
	passed := crowd(nodes, 400, func(s *redisstore.Store, caller int) int {
		if s.Take(t.Context(), []charge{[]charge{rate, slot}[caller%2]}) {
			return 1
		}
		return 0
	})
	server.Thaw()
	equal(t, "passed", passed, 200)
	witness := open(t, server.URL())
	redistest.Eventually(t, "the calls are counted, and no slot is leaked", func() bool { return left(witness, rate) == 800 && left(witness, slot) == 1000 })
	s.Close()
	equal(t, "left in the end", left(witness, rate), 800)
	equal(t, "outages", s.Status().Outages, 0)
}

func TestEachNodeEnforcesItsShareUntilRedisIsBack(t *testing.T) {
	t.Parallel()
	server, log := redistest.Start(t), new(logBuffer)
	nodes := openNodes(t, 3, server.URL(), log.option())
	s, q, slots := nodes[0], daily(30), atOnce(9)
	spent, partlySpent, full := on(q, 1, 1), on(q, 2, 1), on(slots, 3, 1)
	hold(t, nodes[1], on(q, 1, 30), on(q, 2, 17), on(slots, 3, 9))
	equal(t, "spent", passes(s, 1, spent)+passes(s, 1, full), 0)
	beforehand := hold(t, s, partlySpent, on(slots, 4, 1))

	server.Kill()
	awaitUp(t, false, nodes...)
	equal(t, "a key known to have no slots", passes(s, 20, full), 0)
	equal(t, "a key known to be spent", passes(s, 20, spent), 0)
	equal(t, "a key with 12 left", passes(s, 20, partlySpent), 4)
	s.Refund(beforehand[:1])
	equal(t, "Redis's charge is not refunded to the share", passes(s, 20, partlySpent), 0)
	equal(t, "a key with one slot held", passes(s, 20, on(slots, 4, 1)), 2)
	for key, q := range []*keytable.Limit{token(1, day, 30), fixed(30, 3000*day), q, atOnce(30)} {
		equal(t, "an unknown key", crowd(nodes, 4, func(s *redisstore.Store, _ int) int { return passes(s, 10, on(q, 10+key, 1)) }), 30)
	}
	equal(t, "a limit below the number of nodes", passes(s, 5, on(daily(2), 20, 1)), 1)
	equal(t, "a cost above the limit", passes(s, 5, during(keytable.AllowAll, on(q, 21, 31))), 0)
	equal(t, "all or nothing", passes(s, 5, on(q, 22, 1), on(slots, 23, 1), during(keytable.RefuseAll, on(q, 24, 1))), 0)
	inOutage := hold(t, s, on(q, 22, 4), on(slots, 23, 3))
	equal(t, "remaining", inOutage[0].Result.Remaining, 6)
	s.Refund(inOutage)
	equal(t, "after a refund", passes(s, 20, on(q, 22, 1))+passes(s, 20, on(slots, 23, 1)), 10+3)
	gap := []charge{on(leaky(1, time.Hour, 1), 25, 1)}
	hold(t, s, gap...)
	if s.Take(context.Background(), gap); gap[0].Result.RetryAfter.Round(time.Hour) != 3*time.Hour {
		t.Errorf("a third of one call an hour has a gap of %v", gap[0].Result.RetryAfter)
	}
	inOutage = hold(t, s, on(q, 26, 1))

	server.Restart()
	awaitUp(t, true, nodes...)
	equal(t, "nodes", s.Status().Nodes, 3)
	equal(t, "shared again", passes(nodes[1], 40, on(q, 26, 1)), 29)
	s.Refund(inOutage)
	equal(t, "the share's charge is not refunded to Redis", passes(s, 5, on(q, 26, 1)), 0)
	redistest.Eventually(t, "Redis knows of the slots held", func() bool { return left(nodes[2], on(slots, 4, 1)) == 6 })
	equal(t, "outages", s.Status().Outages, 1)
	for _, s := range nodes {
		s.Close()
	}
	equal(t, "losses logged", strings.Count(log.String(), "level=WARN"), 3)
	equal(t, "connections logged", strings.Count(log.String(), "level=INFO"), 6)
}

func TestAStoreStartsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server, c := redistest.Start(t), on(daily(5), 1, 1)
	server.Kill()
	s, oneOfFive := open(t, server.URL()), open(t, server.URL()+"?nodes=5", redisstore.WithPrefix("other:"))
	if status := s.Status(); status.Up || status.Nodes != 1 || status.Error == "" {
		t.Errorf("the status is %+v", status)
	}
	equal(t, "as the only node", passes(s, 9, c), 5)
	equal(t, "as one of five", passes(oneOfFive, 9, c), 1)
	server.Restart()
	awaitUp(t, true, s)
	equal(t, "the same key", passes(s, 9, c), 0)
	c.ID.Counter++
	c.Group++
	equal(t, "shared", passes(s, 3, c)+passes(open(t, server.URL()), 3, c), 5)
	equal(t, "nodes, where Redis can say", open(t, server.URL()+"?nodes=5", redisstore.WithPrefix("third:")).Status().Nodes, 1)
	s.Close()
	equal(t, "after Close", passes(s, 9, on(daily(1), 2, 1)), 1)
}

func TestARedisThatIsFullIsAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL())
	server.Do("CONFIG", "SET", "maxmemory", "1")
	equal(t, "passed", passes(s, 9, on(daily(5), 1, 1)), 5)
	time.Sleep(1200 * ms)
	if status := s.Status(); status.Up || status.Outages != 1 || !strings.Contains(status.Error, "OOM") {
		t.Errorf("the status is %+v", status)
	}
	server.Do("CONFIG", "SET", "maxmemory", "0")
	awaitUp(t, true, s)
	equal(t, "passed afterwards", passes(s, 9, on(daily(5), 1, 1)), 0)
}

func TestADemotedPrimaryIsLeft(t *testing.T) {
	t.Parallel()
	primary, replica := redistest.Start(t), redistest.Start(t)
	replica.Follow(primary)
	proxy := redistest.StartProxy(t, primary)
	s, c := open(t, proxy.URL()), on(sliding(10, time.Hour), 1, 1)
	equal(t, "before", passes(s, 4, c), 4)
	replica.CatchUp(primary)
	replica.Do("REPLICAOF", "NO", "ONE")
	proxy.Point(replica)
	primary.Follow(replica)
	redistest.Eventually(t, "the node is back", func() bool { status := s.Status(); return status.Up && status.Outages == 1 })
	equal(t, "after", passes(s, 10, c), 6)
	equal(t, "fallbacks", s.Status().DecidedAlone, 0)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	nodes, c := openNodes(t, 2, set.URL()), on(daily(100), 1, 1)
	equal(t, "before", passes(nodes[0], 40, c), 40)
	set.FailOver(func() { awaitUp(t, false, nodes...) })
	awaitUp(t, true, nodes...)
	equal(t, "after", crowd(nodes, 4, func(s *redisstore.Store, _ int) int { return passes(s, 20, c) }), 60)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	servers := redistest.StartCluster(t)
	nodes, q := openNodes(t, 3, servers[0].URL()), daily(7)
	spendAll := func(first int) int {
		return crowd(nodes, 10, func(s *redisstore.Store, caller int) (passed int) {
			for i := range 30 {
				passed += passes(s, 1, on(q, first+(caller+i)%30, 1))
			}
			return passed
		})
	}
	equal(t, "30 keys", spendAll(0), 30*7)
	for _, server := range servers {
		if len(keysOf(server, "*:q:*")) == 0 {
			t.Errorf("%s has no quota", server.Addr)
		}
		server.Do("SCRIPT", "FLUSH")
	}
	equal(t, "after a flush of the scripts", spendAll(30), 30*7)
	wantAllOrNothing(t, nodes)
	equal(t, "slots", passes(nodes[0], 5, on(atOnce(9), 200, 1), on(daily(2), 201, 1)), 2)
	equal(t, "slots left", left(nodes[0], on(atOnce(9), 200, 1)), 7)
	equal(t, "two periods", passes(nodes[0], 5, periods(202, 1, daily(3), sliding(9, time.Hour))...), 3)
	equal(t, "in the other order", passes(nodes[0], 9, periods(202, 1, sliding(9, time.Hour), daily(3))...), 6)
	neverFellBack(t, nodes...)

	// The loss of a server that does not hold the heartbeats is one outage, however long.
	lost := servers[1]
	if len(keysOf(lost, "*:nodes")) > 0 {
		lost = servers[2]
	}
	lost.Kill()
	for range 3 {
		spendAll(300)
		time.Sleep(500 * ms)
	}
	if status := nodes[0].Status(); status.Up || status.Outages != 1 {
		t.Errorf("the status is %+v", status)
	}
	lost.Restart()
	awaitUp(t, true, nodes...)
	equal(t, "after the server's return", spendAll(400), 30*7)
}

func TestAnOutageThatAllowsKeepsNoCallBehindAQueue(t *testing.T) {
	t.Parallel()
	s, c := open(t, redistest.Start(t).URL()), on(daily(2), 1, 1)
	c.OnOutage, c.Ahead = keytable.AllowAll, 1
	equal(t, "passed while Redis answers", passes(s, 3, c), 0)
	s.Close()
	equal(t, "passed in an outage", passes(s, 3, c), 3)
}
