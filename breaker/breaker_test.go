package breaker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/adaptived/adaptived/breaker"
)

const (
	route   = "/route"
	success = breaker.Success
	failure = breaker.Failure
	ignored = breaker.Ignored
)

// rig is a Set on fake time.
type rig struct {
	*testing.T
	*breaker.Set
}

func withSet(t *testing.T, settings breaker.Settings, test func(r rig)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := breaker.NewSet(settings)
		if err != nil {
			t.Fatal(err)
		}
		test(rig{t, s})
	})
}

// callers names the key of each call in a run.
type callers func(i int) string

func only(key string) callers { return func(int) string { return key } }
func manyKeys(i int) string   { return "user-" + strconv.Itoa(i) }

// withEachScope runs test for a breaker that opens for one key, and for all.
func withEachScope(t *testing.T, settings breaker.Settings, test func(r rig, who callers)) {
	for name, who := range map[string]callers{"empty key": only(""), "many keys": manyKeys} {
		t.Run(name, func(t *testing.T) { withSet(t, settings, func(r rig) { test(r, who) }) })
	}
}

// offer makes n calls and returns how many were admitted.
func (r rig) offer(resource string, who callers, n int, outcome breaker.Outcome) (admitted int) {
	for i := range n {
		if p, _, ok := r.Allow(resource, who(i)); ok {
			p.Done(outcome)
			admitted++
		}
	}
	return admitted
}

func (r rig) calls(who callers, n int, outcome breaker.Outcome) {
	r.Helper()
	if got := r.offer(route, who, n, outcome); got != n {
		r.Fatalf("%d of %d calls were admitted", got, n)
	}
}

func (r rig) admit(key string) *breaker.Permit {
	r.Helper()
	p, wait, ok := r.Allow(route, key)
	if !ok {
		r.Fatalf("key %q was refused for %v", key, wait)
	}
	return &p
}

func (r rig) refuse(key string, want time.Duration) {
	r.Helper()
	if _, wait, ok := r.Allow(route, key); ok || wait != want {
		r.Fatalf("key %q: ok %v, retry after %v; want a refusal for %v", key, ok, wait, want)
	}
}

func (r rig) want(state breaker.State) {
	r.Helper()
	if got := r.State(route); got != state {
		r.Fatalf("state is %v, want %v", got, state)
	}
}

func threeStrikes() breaker.Settings {
	return breaker.Settings{FailureRatio: 1, MinRequests: 3, OpenFor: 10 * time.Second}
}

func TestIgnoredProbeLetsAnotherStart(t *testing.T) {
	withEachScope(t, threeStrikes(), func(r rig, who callers) {
		r.calls(who, 3, failure)
		time.Sleep(11 * time.Second)
		for range 3 {
			r.admit(who(0)).Done(ignored)
			r.want(breaker.HalfOpen)
		}
		r.admit(who(0)).Done(success)
		r.want(breaker.Closed)
	})
}

func TestCancellationIsNeitherFailureNorSuccess(t *testing.T) {
	withEachScope(t, threeStrikes(), func(r rig, who callers) {
		r.calls(who, 2, breaker.OutcomeOf(errors.New("broken")))
		r.calls(who, 50, breaker.OutcomeOf(context.Canceled))
		r.calls(who, 50, breaker.OutcomeOf(fmt.Errorf("query: %w", context.Canceled)))
		r.want(breaker.Closed)
		r.admit(who(2)).Done(breaker.OutcomeOf(context.DeadlineExceeded))
		r.want(breaker.Open)
	})
}

func TestListenerMayUseTheSet(t *testing.T) {
	var set *breaker.Set
	var heard []string
	settings := threeStrikes()
	settings.OnChange = func(resource string, from, to breaker.State) {
		heard = append(heard, fmt.Sprint(resource, " ", from, ">", to, " ", set.State(resource), " ", len(set.Tripped())))
	}
	withEachScope(t, settings, func(r rig, who callers) {
		set, heard = r.Set, nil
		r.calls(who, 3, failure)
		want := []string{"/route closed>open open 1"}
		if !slices.Equal(heard, want) {
			r.Fatalf("heard %q", heard)
		}
		time.Sleep(10 * time.Second)
		r.admit(who(0)).Done(failure)
		time.Sleep(10 * time.Second)
		r.Tick()
		r.admit(who(1)).Done(breaker.OutcomeOf(nil))
		want = append(want, "/route open>half-open half-open 1", "/route half-open>open open 1",
			"/route open>half-open half-open 1", "/route half-open>closed closed 0")
		if !slices.Equal(heard, want) {
			r.Fatalf("heard %q", heard)
		}
	})
}

func TestLowVolumeIsExact(t *testing.T) {
	for _, tc := range []struct{ successes, opensAt int }{{0, 20}, {10, 10}, {5, 15}, {300, 300}} {
		withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
			r.Tick()
			r.calls(who, tc.successes, success)
			r.calls(who, tc.opensAt-1, failure)
			r.want(breaker.Closed)
			r.admit(who(-1)).Done(failure)
			r.refuse(who(0), 5*time.Second)
		})
	}
}

func TestBlipDoesNotOpenButOutageDoes(t *testing.T) {
	for _, tick := range []bool{false, true} {
		withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
			if tick {
				r.Tick()
			}
			r.calls(who, 20_000, success)
			r.calls(who, 30, failure)
			r.want(breaker.Closed)
			if n := r.offer(route, who, 30_000, failure); n < 14_000 || n > 26_000 {
				r.Fatalf("opened after %d failures, want about 20000", n)
			}
		})
	}
}

func TestCountsAreExactAgainAfterABusySpell(t *testing.T) {
	for _, tick := range []bool{false, true} {
		withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
			wait := func(d time.Duration) {
				time.Sleep(d)
				if tick {
					r.Tick()
				}
			}
			wait(0)
			r.calls(who, 20_000, success)
			wait(10 * time.Second)
			r.calls(who, 10, success)
			r.calls(who, 10, failure)
			r.want(breaker.Open)
		})
	}
}

func TestOneKeysCallsInFlightOnABusyResourceDoNotOpenItForAll(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		r.Tick()
		r.calls(manyKeys, 1000, success)
		var slow []*breaker.Permit
		for range 5000 {
			slow = append(slow, r.admit("bad"))
		}
		for _, p := range slow {
			p.Done(failure)
		}
		r.calls(manyKeys, 10, success)
	})
}

func TestLostProbeExpires(t *testing.T) {
	withEachScope(t, breaker.Settings{ProbeTimeout: 2 * time.Second}, func(r rig, who callers) {
		r.calls(who, 20, failure)
		time.Sleep(5*time.Second - 1)
		r.refuse(who(0), 1)
		time.Sleep(time.Nanosecond)
		lost := r.admit(who(0))
		r.refuse(who(1), 2*time.Second)
		time.Sleep(2 * time.Second)
		next := r.admit(who(1))
		lost.Done(failure)
		r.want(breaker.HalfOpen)
		r.refuse(who(2), 2*time.Second)
		next.Done(success)
		r.want(breaker.Closed)
	})
}

func TestResourceSlowerThanProbeTimeoutRecovers(t *testing.T) {
	withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
		r.calls(who, 20, failure)
		time.Sleep(5 * time.Second)
		slow := r.admit(who(0))
		time.Sleep(5 * time.Second)
		r.admit(who(1))
		slow.Done(success)
		r.want(breaker.Closed)
	})
}

func TestRepeatedDoneCountsOnce(t *testing.T) {
	withEachScope(t, threeStrikes(), func(r rig, who callers) {
		for i := range 3 {
			r.want(breaker.Closed)
			p := r.admit(who(i))
			p.Done(failure)
			p.Done(failure)
		}
		refused, _, _ := r.Allow(route, who(0))
		refused.Done(success)
		time.Sleep(10 * time.Second)
		probe := r.admit(who(0))
		copied := *probe
		probe.Done(failure)
		copied.Done(success)
		r.refuse(who(0), 10*time.Second)
	})
}

func TestStragglersFromAnOutageDoNotReopen(t *testing.T) {
	withEachScope(t, breaker.Settings{}, func(r rig, who callers) {
		var calls []*breaker.Permit
		for i := range 100 {
			calls = append(calls, r.admit(who(i)))
		}
		for _, p := range calls[:60] {
			p.Done(failure)
		}
		r.want(breaker.Open)
		time.Sleep(5 * time.Second)
		r.admit(who(0)).Done(success)
		for _, p := range calls[60:] {
			p.Done(failure)
		}
		r.calls(who, 20, failure)
		r.want(breaker.Open)
	})
}

func TestOneKeyOpensOnlyForItself(t *testing.T) {
	for _, others := range []struct{ successes, failures int }{{0, 0}, {0, 1}, {50, 0}, {50, 20}} {
		withSet(t, breaker.Settings{}, func(r rig) {
			for range 30 {
				r.calls(manyKeys, others.successes, success)
				r.calls(manyKeys, others.failures, failure)
				r.offer(route, only("bad"), 1000, failure)
				if got := r.Tripped(); len(got) != 1 || got[0].AllKeys || got[0].Keys != 1 {
					r.Fatalf("with others %+v: %+v", others, got)
				}
				r.admit("newcomer").Done(ignored)
				time.Sleep(time.Second)
			}
		})
	}
}

func TestManyKeysFailingInTurnOpenForAll(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		for i := range 5 {
			r.calls(only(manyKeys(i)), 20, failure)
		}
		r.refuse("newcomer", 5*time.Second)
	})
}

func TestKeysThatLeftDoNotCountAsMany(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		for i := range 10 {
			r.calls(only(manyKeys(i)), 20, failure)
			r.admit("newcomer").Done(ignored)
			time.Sleep(6 * time.Second)
		}
	})
}

func TestOneKeyCannotTakeEveryProbe(t *testing.T) {
	for name, end := range map[string]func(*breaker.Permit){
		"fails":   func(p *breaker.Permit) { p.Done(failure) },
		"cancels": func(p *breaker.Permit) { p.Done(ignored) },
		"hangs":   func(*breaker.Permit) {},
	} {
		t.Run(name, func(t *testing.T) {
			withSet(t, breaker.Settings{}, func(r rig) {
				r.calls(manyKeys, 20, failure)
				for range 4 {
					time.Sleep(5 * time.Second)
					end(r.admit("bad"))
				}
				r.Allow(route, "bad")
				r.admit("good").Done(success)
				r.want(breaker.Closed)
			})
		})
	}
}

func TestFloodOfNames(t *testing.T) {
	for _, tc := range []struct {
		repeats, between int
		outcome          breaker.Outcome
	}{{1, 2000, failure}, {1, 2000, success}, {3, 8, failure}, {3, 8, success}} {
		withSet(t, breaker.Settings{MaxResources: 64}, func(r rig) {
			junk := 0
			flood := func(names int) {
				for range names {
					junk++
					r.offer("/junk/"+strconv.Itoa(junk), manyKeys, tc.repeats, tc.outcome)
				}
			}
			r.offer("/open", manyKeys, 20, failure)
			r.calls(manyKeys, 5000, success)
			flood(2000)
			for i := range 40 {
				r.offer("/dying", only(manyKeys(i)), 1, failure)
				flood(tc.between)
			}
			r.calls(manyKeys, 30, failure)
			got := r.Tripped()
			if len(got) != 2 || got[0].Resource != "/dying" || got[1].Resource != "/open" || r.Len() != 64 {
				r.Fatalf("flood %+v: %d held, tripped %+v", tc, r.Len(), got)
			}
		})
	}
}

func TestTableFullOfOpenBreakers(t *testing.T) {
	var last string
	onChange := func(resource string, _, to breaker.State) {
		if resource == "/first" {
			last = to.String()
		}
	}
	withSet(t, breaker.Settings{MaxResources: 1, OnChange: onChange}, func(r rig) {
		r.offer("/first", manyKeys, 20, failure)
		r.calls(manyKeys, 100, failure)
		time.Sleep(5 * time.Second)
		r.calls(manyKeys, 20, failure)
		r.want(breaker.Open)
		if last != "closed" {
			r.Fatalf("the evicted breaker was last announced as %s", last)
		}
	})
}

func TestTickForgetsIdleResources(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		r.offer("/healthy", manyKeys, 1, success)
		r.calls(manyKeys, 20, failure)
		for _, want := range []int{2, 1, 0} {
			time.Sleep(31 * time.Second)
			if r.Tick(); r.Len() != want {
				r.Fatalf("%d held, want %d", r.Len(), want)
			}
		}
	})
}

func TestStringsMayAliasABuffer(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		for i := range 20 {
			buf := []byte(route + "bad")
			text := unsafe.String(&buf[0], len(buf))
			p, _, _ := r.Allow(text[:len(route)], text[len(route):])
			copy(buf, fmt.Sprintf("%09d", i))
			p.Done(failure)
		}
		want := []breaker.Status{{Resource: route, State: breaker.Open, Keys: 1, RetryAfter: 5 * time.Second}}
		if got := r.Tripped(); !slices.Equal(got, want) {
			r.Fatalf("got %+v", got)
		}
	})
}

func TestLongNamesAreCutButToldApart(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		long := strings.Repeat("x", 1000)
		r.offer(long+"a", manyKeys, 20, failure)
		if got := r.Tripped(); len(got) != 1 || got[0].Resource != long[:256] || r.State(long+"b") != breaker.Closed {
			r.Fatalf("got %+v", got)
		}
	})
}

func TestDecisionsDoNotAllocate(t *testing.T) {
	withSet(t, breaker.Settings{}, func(r rig) {
		r.Tick()
		r.offer("/half-open", manyKeys, 20, failure)
		time.Sleep(5 * time.Second)
		r.Allow("/half-open", "prober")
		r.offer("/open", manyKeys, 20, failure)
		who := only("user")
		allocs := testing.AllocsPerRun(10, func() {
			r.offer(route, who, 99, success)
			r.offer(route, who, 1, failure)
			if r.offer("/open", who, 1, success)+r.offer("/half-open", who, 1, success) != 0 {
				r.Error("an open breaker admitted a call")
			}
		})
		if allocs != 0 {
			r.Fatalf("%v allocations", allocs)
		}
	})
}

func TestConcurrentCallersGetOneProbe(t *testing.T) {
	withSet(t, breaker.Settings{MaxResources: 8}, func(r rig) {
		r.calls(manyKeys, 20, failure)
		time.Sleep(5 * time.Second)
		r.admit("prober").Done(ignored)
		var probes atomic.Int32
		var wg sync.WaitGroup
		for g := range 8 {
			wg.Go(func() {
				for i := range 200 {
					if _, _, ok := r.Allow(route, manyKeys(g)); ok {
						probes.Add(1)
					}
					r.offer(manyKeys(i%30), manyKeys, 10, breaker.Outcome(i%3))
					r.Tick()
					r.Tripped()
				}
			})
		}
		wg.Wait()
		if probes.Load() != 1 || r.Len() > 8 {
			r.Fatalf("%d probes, %d held", probes.Load(), r.Len())
		}
	})
}

func TestBadSettingsNameTheField(t *testing.T) {
	for want, settings := range map[string]breaker.Settings{
		"FailureRatio is NaN":     {FailureRatio: math.NaN()},
		"FailureRatio is 1.5":     {FailureRatio: 1.5},
		"FailureRatio is -1":      {FailureRatio: -1},
		"MinRequests is -1":       {MinRequests: -1},
		"Window is 5ns":           {Window: 5},
		"OpenFor is -1s":          {OpenFor: -time.Second},
		"ProbeTimeout is 25h":     {ProbeTimeout: 25 * time.Hour},
		"MaxResources is -1":      {MaxResources: -1},
		"MaxResources is 2000000": {MaxResources: 2_000_000},
	} {
		if _, err := breaker.NewSet(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStatusSurvivesJSON(t *testing.T) {
	want := breaker.Status{Resource: route, State: breaker.HalfOpen, AllKeys: true}
	text, err := json.Marshal(want)
	if err != nil || !strings.Contains(string(text), `"half-open"`) {
		t.Fatalf("%s, %v", text, err)
	}
	var got breaker.Status
	if err := json.Unmarshal(text, &got); err != nil || got != want {
		t.Fatalf("%+v, %v", got, err)
	}
	if json.Unmarshal([]byte(`{"state":"ajar"}`), &got) == nil {
		t.Fatal("an unknown state was accepted")
	}
}
