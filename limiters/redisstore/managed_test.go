package redisstore_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// documentedUser makes the user of docs/cluster.md, with some changes, and returns its URL.
func documentedUser(server *redistest.Server, changes ...string) string {
	line := regexp.MustCompile(`(?m)^ACL SETUSER .*`).Find(must(os.ReadFile("../../docs/cluster.md")))
	server.Do(append(strings.Fields(string(line)), changes...)...)
	return "redis://adaptived:PASSWORD@" + server.Addr
}

func wantExactCounts(t *testing.T, nodes []*redisstore.Store) {
	t.Helper()
	for i, q := range []*keytable.Limit{token(1, day, 7), fixed(7, 3000*day), daily(7), atOnce(7)} {
		equal(t, q.Spec().Algorithm.String(), crowd(nodes, 8, func(s *redisstore.Store, caller int) (passed int) {
			for key := range 10 {
				passed += passes(s, 1, on(q, 1000*(i+1)+(caller+key)%10, 1))
			}
			return passed
		}), 10*7)
	}
	wantAllOrNothing(t, nodes)
	neverFellBack(t, nodes...)
}

func TestAServerThatHidesItsShardsCountsExactly(t *testing.T) {
	t.Parallel()
	wantExactCounts(t, openNodes(t, 2, redistest.StartSharded(t).URL()))
}

func TestAServerThatRefusesTimeCountsExactly(t *testing.T) {
	t.Parallel()
	url := documentedUser(redistest.Start(t), "-time")
	// The first node's clock is an hour ahead.
	start, ahead := time.Now(), open(t, url)
	ahead.SetClock(start.Add(time.Hour))
	nodes := []*redisstore.Store{ahead, open(t, url)}
	redistest.Eventually(t, "the nodes have one clock", func() bool {
		return nodes[1].Clock().After(start.Add(time.Hour)) && nodes[0].Status().Nodes == 2 && nodes[1].Status().Nodes == 2
	})
	wantExactCounts(t, nodes)

	hourly, brief := on(token(1, time.Hour, 1), 1, 1), on(token(1, 10*ms, 1), 2, 1)
	equal(t, "passed at the nodes in turn", passes(nodes[1], 1, hourly)+passes(ahead, 1, hourly), 1)
	hold(t, ahead, brief)
	redistest.Eventually(t, "a bucket refills", func() bool { return passes(nodes[1], 1, brief) == 1 })
}
