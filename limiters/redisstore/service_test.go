package redisstore_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// site is a server, and the nodes that a test starts on it.
type site struct {
	*testing.T
	server *redistest.Server
	url    string
}

func newSite(t *testing.T, rights ...string) site {
	t.Parallel()
	server := redistest.Start(t)
	return site{t, server, documentedUser(server, rights...)}
}

// start runs a node in a process of its own.
func (s site) start(host string, p adaptive.Policy, options ...redisstore.Option) node {
	s.Helper()
	return startNode(s.T, s.url, "", p, append(options, redisstore.WithOrigin(host, "/etc/policy.yaml"), redisstore.WithRefusalLife(0))...)
}

// startUnregistered runs a node that uses the keys of the first release, and no registry.
func (s site) startUnregistered(p adaptive.Policy) node {
	s.Helper()
	return s.start("unregistered", p, redisstore.WithPrefix(redisstore.DefaultPrefix))
}

// wantLeft has the node look at the registry first, which it would within half a second.
func (s site) wantLeft(what string, n node, want int) {
	s.Helper()
	equal(s, "joining", n.store.Join(), nil)
	for _, rule := range must(n.Explain(s.Context(), adaptive.Request{Key: "alice"})).Rules {
		equal(s, what, rule.Remaining, want)
	}
	neverFellBack(s, n.store)
}

func (s site) spend(n node, calls int) {
	s.Helper()
	equal(s, "passed", n.passes(s.T, calls, "alice"), calls)
}

func (s site) awaitNodes(want int, nodes ...node) {
	s.Helper()
	for _, n := range nodes {
		redistest.Eventually(s, fmt.Sprint("there are ", want, " nodes"), func() bool { return n.store.Status().Nodes == want })
	}
}

func TestTwoServicesHaveTheirOwnQuotasAndNodes(t *testing.T) {
	for name, rights := range map[string][]string{"as documented": nil, "without TIME or SCAN": {"-time", "-scan"}} {
		t.Run(name, func(t *testing.T) {
			s, log := newSite(t, rights...), new(logBuffer)
			// These differ in nothing but their policies, not even in their process.
			first, peer := startNode(t, s.url, "", perUser(100, day)), startNode(t, s.url, "", perUser(100, day))
			s.spend(first, 100)
			second, third := startNode(t, s.url, "", perUser(10, time.Second), log.option()), startNode(t, s.url, "", perUser(200, day))
			idle := startNode(t, s.url, "", adaptive.Policy{})
			s.spend(second, 1)
			s.spend(third, 1)
			s.wantLeft("the first", peer, 0)
			s.wantLeft("one with the same period", third, 199)
			s.awaitNodes(2, first, peer)
			s.awaitNodes(1, second, third, idle)
			equal(t, "lines on how to join them", strings.Count(log.String(), "--redis-prefix"), 1)
			for _, key := range keysOf(s.server, "*") {
				equal(t, key+" expires", s.server.Do("TTL", key) != "-1", true)
			}
		})
	}
}

func TestAPrefixNamesTheService(t *testing.T) {
	s := newSite(t)
	s.spend(s.startUnregistered(perUser(10, day)), 4)
	s.wantLeft("another policy", s.startUnregistered(perUser(20, day)), 16)
	s.wantLeft("another prefix", s.start("a", perUser(10, day), redisstore.WithPrefix("adaptived:b:")), 10)
	equal(t, "the registry", len(keysOf(s.server, "*services")), 0)
}

func TestPoliciesThatMeanTheSameAreOneService(t *testing.T) {
	s := newSite(t)
	written := func(edit func(*adaptive.Policy)) adaptive.Policy {
		p := perUser(10, day)
		p.Rules[0].Per = []string{"key", "resource"}
		p.Rules = append(p.Rules, adaptive.Rule{Name: "local", Match: adaptive.Match{Resource: []string{"/a", "/b"}}, Limit: adaptive.Per(1, day), Overrides: []adaptive.Override{
			{When: &adaptive.Schedule{To: time.Hour, Zone: time.FixedZone("here", 3600)}, Limit: adaptive.Per(2, day)},
		}})
		p.Identify.KeyHeader = "x-key"
		edit(&p)
		return p
	}
	s.spend(s.start("first", written(func(*adaptive.Policy) {})), 4)
	s.wantLeft("spelled otherwise", s.start("second", written(func(p *adaptive.Policy) {
		p.Rules[0].Per, p.Rules[0].Algorithm = []string{"resource", "key"}, adaptive.SlidingWindow
		p.Rules[1].Match.Resource, p.Identify.KeyHeader, p.Adaptive.Alpha = []string{"/b", "/a"}, "X-Key", new(0.9)
		p.Rules[0], p.Rules[1] = p.Rules[1], p.Rules[0]
	})), 6)
	for name, edit := range map[string]func(*adaptive.Policy){
		"a local rule": func(p *adaptive.Policy) { p.Rules[1].Overrides[0].When.Zone = time.UTC },
		"a header":     func(p *adaptive.Policy) { p.Identify.KeyHeader = "X-User" },
		"a resource":   func(p *adaptive.Policy) { p.Resources = []adaptive.Resource{{Match: []string{"/c"}, Exempt: true}} },
	} {
		s.wantLeft(name, s.start(name, written(edit)), 10)
	}
}

func TestARollingChangeCarriesTheQuotaOver(t *testing.T) {
	before, after := perUser(10, day), perUser(20, 7*day)
	for name, change := range map[string]func(s site, old node) node{
		"a reload": func(s site, old node) node {
			equal(s, "reload", old.SetPolicy(after), nil)
			return s.start("new", after)
		},
		"a new node that is ahead of the reload": func(s site, old node) node {
			early := s.start("new", after)
			equal(s, "reload", old.SetPolicy(after), nil)
			return early
		},
		"a reload to the policy of a service that has stopped": func(s site, old node) node {
			s.start("gone", after).stop()
			equal(s, "reload", old.SetPolicy(after), nil)
			return s.start("new", after)
		},
		"a Kubernetes rollout": func(s site, _ node) node { return s.start("shop-5c8d7bb94f-m2v7z", after) },
		"a restart on a host": func(s site, _ node) node {
			s.start("web-1", before).stop()
			return s.start("web-1", after)
		},
		"a restart just after a kill": func(s site, _ node) node {
			s.start("web-1", before).store.Die()
			return s.start("web-1", after)
		},
		"a restart with a state file": func(s site, _ node) node {
			file := filepath.Join(s.TempDir(), "state")
			startNode(s.T, s.url, file, before, redisstore.WithOrigin("here", "a")).stop()
			return startNode(s.T, s.url, file, after, redisstore.WithOrigin("there", "b"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			other := s.start("cart-7d9f8b6c5-x2k4q", perUser(5, day))
			old, peer := s.start("shop-7d9f8b6c5-x2k4q", before), s.start("shop-7d9f8b6c5-bq8wn", before)
			s.spend(old, 4)
			changed := change(s, old)
			s.wantLeft("after the change", changed, 16)
			s.spend(changed, 1)
			s.wantLeft("at a node that has yet to change", peer, 5)
			s.wantLeft("at another service", other, 5)
			s.awaitNodes(3, changed, peer)
		})
	}
}

func TestAnotherServicesPolicyThatIsLoadedByMistakeCanBeTakenBack(t *testing.T) {
	s := newSite(t)
	// A slow answer leaves a node's estimate of Redis's time ahead, which must not make its service the younger.
	first := s.start("a", adaptive.Policy{})
	first.store.SetClock(first.store.Clock().Add(2 * time.Second))
	equal(t, "load", first.SetPolicy(perUser(10, day)), nil)
	second := s.start("b", perUser(20, time.Hour))
	s.spend(first, 4)
	s.spend(second, 5)
	equal(t, "reload", second.SetPolicy(perUser(10, day)), nil)
	s.wantLeft("with the first's policy", second, 6)
	equal(t, "reload", second.SetPolicy(perUser(20, time.Hour)), nil)
	s.wantLeft("with its own again", second, 15)
	s.spend(second, 1)
	s.wantLeft("the first", first, 6)
}

func TestALikeOriginIsNotEnough(t *testing.T) {
	s := newSite(t)
	first := s.start("ip-10-0-0-1", perUser(10, day))
	s.spend(first, 4)
	s.wantLeft("on the next host", s.start("ip-10-0-0-2", perUser(20, day)), 20)
	s.wantLeft("beside a node that still runs", s.start("ip-10-0-0-1", perUser(30, day)), 30)
}

func TestAStoppedServiceIsInheritedFromAndNeverCharged(t *testing.T) {
	for name, start := range map[string]func(*testing.T) site{
		"one server": func(t *testing.T) site { return newSite(t) },
		"sharded": func(t *testing.T) site {
			t.Parallel()
			server := redistest.StartSharded(t)
			return site{t, server, server.URL()}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			first := s.start("a", perUser(10, day))
			s.spend(first, 4)
			second := s.start("b", perUser(20, day))
			s.wantLeft("while the first runs", second, 20)
			first.stop()
			s.wantLeft("once it has stopped", second, 16)
			s.spend(second, 3)
			second.stop()
			third := s.start("c", perUser(30, day))
			s.wantLeft("after a restart with an edited limit", third, 23)
			s.wantLeft("with another period", s.start("d", perUser(30, time.Hour)), 30)
			s.wantLeft("when the first comes back", s.start("e", perUser(10, day)), 6)
			s.start("f", perUser(20, day))
			s.wantLeft("when both have", third, 30)
		})
	}
}

func TestOnlyARolloutsTimeIsAllowedForTwoPolicies(t *testing.T) {
	s, log := newSite(t, "-time"), new(logBuffer)
	var later atomic.Int64
	start := time.Now()
	clock := redisstore.WithNodeClock(func() time.Duration { return time.Since(start) + time.Duration(later.Load()) })
	first, strayed := s.start("a", perUser(10, day), clock, log.option()), s.start("b", perUser(10, day), clock)
	second := s.start("c", perUser(20, day), clock)
	s.spend(first, 4)
	equal(t, "reload", strayed.SetPolicy(perUser(30, day)), nil)
	for minutes := 4; minutes <= 16; minutes += 4 {
		later.Store(int64(time.Duration(minutes) * time.Minute))
		for _, n := range []node{second, strayed, first} {
			equal(t, "joining", n.store.Join(), nil)
		}
		equal(t, fmt.Sprint("warnings after minutes: ", minutes), strings.Count(log.String(), "different policies"), minutes/12)
	}
	first.stop()
	strayed.stop()
	s.wantLeft("at a service that has run beside it", second, 20)
}

func TestUnregisteredStateGoesToTheServiceThatItFits(t *testing.T) {
	named := func(name string, p adaptive.Policy) adaptive.Policy { p.Rules[0].Name = name; return p }
	s := newSite(t)
	old, oldOther := s.startUnregistered(perUser(10, day)), s.startUnregistered(named("other", perUser(10, day)))
	s.spend(old, 4)
	s.spend(oldOther, 2)
	oldOther.stop()
	for _, stranger := range []node{s.start("a", perUser(30, time.Hour)), s.start("b", perUser(30, day)), s.start("c", named("third", perUser(30, day)))} {
		s.wantLeft("a stranger that comes first", stranger, 30)
		s.spend(stranger, 1)
		s.awaitNodes(1, stranger)
	}
	upgraded := s.start("d", perUser(10, day))
	s.wantLeft("upgraded", upgraded, 6)
	s.spend(upgraded, 1)
	s.wantLeft("beside it", old, 5)
	s.awaitNodes(2, old, upgraded)
	s.wantLeft("a second service with rules of other names", s.start("e", named("other", perUser(10, day))), 8)
}

func TestUnregisteredStateSurvivesAnUpgradeWithAnEditedLimit(t *testing.T) {
	s := newSite(t)
	old := s.startUnregistered(perUser(10, day))
	s.spend(old, 4)
	old.stop()
	s.wantLeft("upgraded", s.start("a", perUser(20, day)), 16)
}

func TestServicesStayApartWhenTheRegistryIsLost(t *testing.T) {
	s := newSite(t)
	s.url = s.server.URL()
	first, second := s.start("a", perUser(10, day)), s.start("b", perUser(20, day))
	s.spend(first, 4)
	s.spend(second, 5)
	s.server.Do("SET", "adaptived:v1:services", "something else")
	s.wantLeft("the second", second, 15)
	s.wantLeft("the first", first, 6)
	s.server.Restart()
	awaitReturn(t, first.store, second.store)
	s.wantLeft("the second after a restart", s.start("c", perUser(20, day)), 15)
	s.wantLeft("the first after a restart", s.start("d", perUser(10, day)), 6)
}

func TestNodesThatStartTogetherAgree(t *testing.T) {
	s := newSite(t)
	nodes := make([]node, 12)
	var starting sync.WaitGroup
	for i := range nodes {
		starting.Go(func() { nodes[i] = s.start(fmt.Sprint("host", i), perUser(10, time.Duration(i%3+1)*day)) })
	}
	starting.Wait()
	for _, n := range nodes {
		s.spend(n, 1)
	}
	for _, n := range nodes {
		s.wantLeft("left", n, 6)
	}
}
