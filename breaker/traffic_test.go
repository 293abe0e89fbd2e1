package breaker_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/breaker"
)

// group is callers that behave alike. Their calls arrive at random and end at once.
type group struct {
	name      string
	keys      int
	perSecond float64
	from      time.Duration
	succeeds  func() bool

	// These count from the end of the warm-up.
	offered, refused, succeeded float64
}

func always() bool { return true }
func never() bool  { return false }

func (g *group) refusedShare() float64 { return g.refused / g.offered }

// drive offers the groups' calls for a warm-up and then for the measured time. It needs fake time.
func drive(s *breaker.Set, random *rand.Rand, warmUp, measured time.Duration, groups ...*group) {
	var total float64
	for _, g := range groups {
		total += g.perSecond
	}
	var nextTick time.Duration
	for start := time.Now(); time.Since(start) < warmUp+measured; {
		now := time.Since(start)
		if now >= nextTick {
			s.Tick()
			nextTick += time.Second
		}
		g, pick := groups[0], random.Float64()*total
		for _, g = range groups {
			if pick -= g.perSecond; pick < 0 {
				break
			}
		}
		if now >= g.from {
			g.call(s, random, now >= warmUp)
		}
		time.Sleep(time.Duration(random.ExpFloat64() / total * float64(time.Second)))
	}
}

func (g *group) call(s *breaker.Set, random *rand.Rand, measured bool) {
	p, _, ok := s.Allow(route, g.name+manyKeys(random.IntN(g.keys)))
	outcome := failure
	if ok && g.succeeds() {
		outcome = success
	}
	if p.Done(outcome); !measured {
		return
	}
	g.offered++
	if !ok {
		g.refused++
	} else if outcome == success {
		g.succeeded++
	}
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestOnlyTheClientsThatFailAreRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, clients := range []int{1, 2, 5, 20} {
		for _, perSecond := range []float64{40, 40 * float64(clients)} {
			for seed := range uint64(6) {
				// Clients that are there from the start can look like a dead resource, for one OpenFor.
				from, warmUp := 10*time.Second, time.Duration(0)
				if seed%2 == 0 {
					from, warmUp = 0, 7*time.Second
				}
				withSet(t, breaker.Settings{}, func(r rig) {
					users := &group{name: "good", keys: 50, perSecond: 10, succeeds: always}
					bad := &group{name: "bad", keys: clients, perSecond: perSecond, from: from, succeeds: never}
					drive(r.Set, seeded(seed), warmUp, 40*time.Second, users, bad)
					got := r.Tripped()
					if users.refused > 0 || bad.refusedShare() < 0.5 || len(got) != 1 || got[0].AllKeys || got[0].Keys != clients {
						t.Errorf("seed %d: users %+v, clients %+v, %+v", seed, *users, *bad, got)
					}
				})
			}
		}
	}
}

func TestAServiceThatShedsItsExcessKeepsItsCapacity(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for name, newService := range map[string]func() func() bool{
		"bucket":       func() func() bool { return rate.NewLimiter(100, 100).Allow },
		"small bucket": func() func() bool { return rate.NewLimiter(100, 5).Allow },
		"each second": func() func() bool {
			served := map[int64]int{}
			return func() bool { served[time.Now().Unix()]++; return served[time.Now().Unix()] <= 100 }
		},
	} {
		for _, keys := range []int{1, 3, 20, 200, 100_000} {
			for _, offered := range []float64{300, 1500} {
				t.Run(fmt.Sprint(name, "/", keys, " keys/", offered), func(t *testing.T) {
					withSet(t, breaker.Settings{}, func(r rig) {
						g := &group{keys: keys, perSecond: offered, succeeds: newService()}
						drive(r.Set, seeded(1), 7*time.Second, 20*time.Second, g)
						if g.succeeded < 97*20 || g.refusedShare() > 0.02 {
							r.Errorf("%+v", *g)
						}
					})
				})
			}
		}
	}
}

func TestASuccessThatWasSlowerThanTheFailuresClosesTheBreaker(t *testing.T) {
	withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
		slow := r.admit(who(0))
		r.calls(who, 20, failure)
		r.want(breaker.Open)
		slow.Done(success)
		r.want(breaker.Closed)
	})
}

func TestAnExplicitRatioCountsFailuresBetweenSuccesses(t *testing.T) {
	for ratio, want := range map[float64]breaker.State{0: breaker.Closed, 0.5: breaker.Open, 0.9: breaker.Closed} {
		withEachScope(t, breaker.Settings{FailureRatio: ratio}, func(r rig, who callers) {
			for range 50 {
				r.offer(route, who, 1, success)
				r.offer(route, who, 3, failure)
			}
			r.want(want)
		})
	}
}

func TestABusyKeyThatSometimesSucceedsIsNotRefused(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		random := seeded(1)
		flaky := &group{name: "flaky", keys: 1, perSecond: 20, succeeds: func() bool { return random.IntN(3) > 0 }}
		drive(r.Set, random, 0, 15*time.Second, flaky, &group{keys: 100, perSecond: 5000, succeeds: always})
		if flaky.refused > 0 {
			r.Fatalf("%+v", *flaky)
		}
	})
}

func onFakeTime(t *testing.T, property func(t *rapid.T, s *breaker.Set, random *rand.Rand)) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s, err := breaker.NewSet(breaker.Settings{})
			if err != nil {
				t.Fatal(err)
			}
			property(t, s, seeded(rapid.Uint64().Draw(t, "seed")))
		})
	})
}

func TestCallsThatWouldSucceedAreAlmostNeverRefused(t *testing.T) {
	var offered, refused float64
	onFakeTime(t, func(t *rapid.T, s *breaker.Set, random *rand.Rand) {
		failing := rapid.SampledFrom([]float64{0, 0.01, 0.1, 0.3, 0.5, 0.7}).Draw(t, "share that fails")
		users := &group{
			name: "good", keys: rapid.IntRange(1, 300).Draw(t, "users"), perSecond: rapid.Float64Range(5, 100).Draw(t, "their rate"),
			succeeds: func() bool { return random.Float64() >= failing },
		}
		bad := &group{
			name: "bad", keys: rapid.IntRange(1, 30).Draw(t, "bad clients"), perSecond: rapid.Float64Range(0, 200).Draw(t, "their rate"),
			from: time.Duration(rapid.IntRange(5, 30).Draw(t, "their start")) * time.Second, succeeds: never,
		}
		drive(s, random, 0, 40*time.Second, users, bad)
		offered, refused = offered+1, refused+users.refusedShare()
	})
	if t.Logf("%.3f%% refused", 100*refused/offered); refused > 0.005*offered {
		t.Fail()
	}
}

func TestADeadResourceIsSparedNearlyAllItsCalls(t *testing.T) {
	onFakeTime(t, func(t *rapid.T, s *breaker.Set, random *rand.Rand) {
		g := &group{keys: rapid.IntRange(1, 300).Draw(t, "users"), perSecond: rapid.Float64Range(20, 200).Draw(t, "rate")}
		failing := rapid.SampledFrom([]float64{0, 0.01, 0.5}).Draw(t, "share that failed before")
		g.succeeds = func() bool { return random.Float64() >= failing }
		drive(s, random, time.Duration(rapid.IntRange(0, 15).Draw(t, "seconds alive"))*time.Second, 0, g)
		g.succeeds = never
		if drive(s, random, 12*time.Second, 30*time.Second, g); g.offered-g.refused > 32+2*7 { // a probe for each suspect, and then two each OpenFor
			t.Fatalf("dead: %+v, %+v", *g, s.Tripped())
		}
		g.succeeds, g.refused = always, 0
		if drive(s, random, 12*time.Second, time.Second, g); g.refused > 0 {
			t.Fatalf("recovered: %+v, %+v", *g, s.Tripped())
		}
	})
}

func TestAResourceThatDiesIsRefusedWhenHalfTheWindowHasFailed(t *testing.T) {
	for _, keys := range []int{1, 2, 10, 1000} {
		withSet(t, breaker.Settings{}, func(r rig) {
			g := &group{keys: keys, perSecond: 200, succeeds: always}
			drive(r.Set, seeded(1), 15*time.Second, 0, g)
			g.succeeds = never
			drive(r.Set, seeded(2), 0, 4*time.Second, g)
			r.want(breaker.Closed)
			drive(r.Set, seeded(3), 1100*time.Millisecond, 0, g)
			for i := range keys {
				if r.RetryAfter(route, manyKeys(i)) == 0 {
					r.Fatalf("key %d of %d is not refused: %+v", i, keys, r.Tripped())
				}
			}
		})
	}
}
