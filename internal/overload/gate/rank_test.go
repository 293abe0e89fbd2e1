package gate

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// fill sends c until it is shed, and returns the passes of those that were not.
func (r *rig) fill(c Call) (passes []Permit) {
	for {
		pass, verdict := r.Enter(c)
		if verdict == Shed {
			return passes
		}
		passes = append(passes, pass)
	}
}

// verdictOf returns how a wait has ended, or Queued.
func verdictOf(p Permit) Verdict {
	select {
	case admitted := <-p.callState.resolved:
		if admitted {
			return Admitted
		}
		return Shed
	default:
		return Queued
	}
}

// outranking returns calls that each outrank one with the key "flood".
func outranking() map[string]Call {
	return map[string]Call{"by priority": {Key: "flood", Priority: 1}, "by key": {Key: "other"}}
}

func TestAHigherRankDisplacesAWaiterAndGoesFirst(t *testing.T) {
	for name, better := range outranking() {
		r := newRig(t)
		r.limit(1000, 1)
		flood := r.fill(Call{Key: "flood"})
		waiting := r.enterAs(better, Queued)
		r.enterAs(Call{Key: "flood"}, Shed)
		r.enterAs(Call{Key: "other", Priority: -1}, Shed)
		flood[0].Done(Success)
		if oldest, own := verdictOf(flood[1]), verdictOf(waiting); oldest != Shed || own != Admitted {
			t.Errorf("%s: the oldest waiter's verdict is %v, and the newcomer's %v", name, oldest, own)
		}
	}
}

func TestAFreedSlotIsNotTakenFromAHigherRank(t *testing.T) {
	r := newRig(t)
	r.limit(1000, 1)
	held, high := r.enter(Admitted), r.enterAs(Call{Priority: 1}, Queued)
	// Halfway through Done, the slot is free and the queue not yet served.
	r.slots.free(held.callState.stripe, held.callState.epoch, Success)
	r.enter(Queued)
	if got := verdictOf(high); got != Admitted {
		t.Errorf("the high call's verdict is %v", got)
	}
}

func TestAHigherRankBorrowsRateThatLowerOnesRepay(t *testing.T) {
	for name, better := range outranking() {
		r := newRig(t)
		r.limit(8, 0)
		for range 2 {
			r.fill(Call{Key: "flood"})
			r.limit(8, 0)
		}
		borrowed := len(r.fill(better))
		if borrowed < 8 || borrowed > 9 {
			t.Fatalf("%s: %d calls borrowed, want a second's worth and at most an eighth more", name, borrowed)
		}
		admitted := 0
		for range 400 {
			r.now += TickInterval
			r.limit(8, 0)
			admitted += len(r.fill(Call{Key: "flood"}))
		}
		// The first second had been spent.
		if want := 3*8 - borrowed; admitted != want {
			t.Errorf("%s: the flood got %d calls in the next 4 s, want %d", name, admitted, want)
		}
	}
}

func TestASingleBurstIsNotBorrowedAgainst(t *testing.T) {
	r := newRig(t)
	r.limit(8, 0)
	r.fill(Call{})
	r.enterAs(Call{Priority: 2}, Shed)
}

func TestOneRankAloneBorrowsNothing(t *testing.T) {
	r := newRig(t)
	r.limit(8, 0)
	admitted := 0
	for range 3 {
		admitted += len(r.fill(Call{Priority: 2}))
		r.limit(8, 0)
	}
	if admitted != 8 {
		t.Errorf("%d calls were admitted at 8 a second", admitted)
	}
}

func TestOnlyALimitOnQueueingIsExceeded(t *testing.T) {
	for cause, want := range map[law.Cause]int{law.Queueing: 8, law.MemoryPressure: 4, law.Stalled: 4} {
		r := newRig(t)
		limits := law.Limits{Cause: cause, Threshold: 1e6, Brake: 1, Concurrency: 4}
		r.apply([]law.Limits{limits}, limits, false)
		r.now += time.Second
		for range 100 {
			r.enter(Admitted).Done(Success)
		}
		r.fill(Call{})
		r.fill(Call{Priority: 1})
		r.now += TickInterval
		r.apply([]law.Limits{limits}, limits, false)
		if r.InFlight() != want || r.waitingLocked() != 0 {
			t.Errorf("%v: %d in flight and %d waiting, want %d and none", cause, r.InFlight(), r.waitingLocked(), want)
		}
	}
}

func TestAKeyThatStopsFloodingIsForgiven(t *testing.T) {
	s := shares{seed: 1}
	first, second := s.callerOf(&Call{Key: "first"}), s.callerOf(&Call{Key: "second"})
	for range 10_000 {
		s.admit(first)
	}
	for range 2 * fullLead {
		s.admit(second)
	}
	if s.rank(first) != rankOf(normalPriority, underShare) || s.rank(second) != rankOf(normalPriority, atShare) {
		t.Errorf("the old flood has rank %d, and the new one %d", s.rank(first), s.rank(second))
	}
}

func TestFewKeysAreTakenForAFlood(t *testing.T) {
	s := shares{seed: 1}
	key := func(n int) caller { return s.callerOf(&Call{Key: "10.0.0." + strconv.Itoa(n)}) }
	const floods, others = 100, 10_000
	for n := range floods * 2 * fullLead {
		s.admit(key(n % floods))
	}
	mistaken := 0
	for n := range others {
		if s.rank(key(floods+n)) != rankOf(normalPriority, underShare) {
			mistaken++
		}
	}
	if mistaken > others/80 {
		t.Errorf("beside %d floods, %d of %d other keys are taken for one", floods, mistaken, others)
	}
}

func TestDecisionsDoNotAllocateNorKeepTheKey(t *testing.T) {
	r := newRig(t)
	r.limit(1000, 1)
	r.fill(Call{Key: "flood"})
	r.strict.bindsAll.Store(true)
	key := []byte("flood")
	if allocations := testing.AllocsPerRun(100, func() {
		r.Enter(Call{Key: string(key)})
		r.EnterWithoutFeedback(Call{Key: string(key), Strict: true})
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestCountsByPriority(t *testing.T) {
	r := newRig(t)
	r.limit(1000, 3)
	r.enterAs(Call{Priority: -100}, Admitted)
	r.enterAs(Call{Priority: 100}, Admitted)
	r.fill(Call{})
	r.EnterWithoutFeedback(Call{Priority: 1})
	r.enterAs(Call{Priority: 2}, Queued)
	r.enterAs(Call{Priority: -1}, Shed)
	r.enterAs(Call{Priority: -1, Observe: true}, WouldShed)
	if _, c := r.Status(); c.AdmittedByPriority != [...]uint64{2, 1, 1, 1} || c.ShedByPriority != [Dispositions][priorities]uint64{Refused: {1, 2}, Observed: {1}} || c.Admitted != 5 || c.Shed != 4 {
		t.Errorf("the counts are %+v", c)
	}
}

func TestEveryCallIsAccountedForUnderContention(t *testing.T) {
	const callers, each = 24, 200
	r := newRig(t)
	r.limit(1e8, 2)
	r.now += time.Second // fills the bucket, so that no wait needs a Tick to end
	var running sync.WaitGroup
	for n := range callers {
		running.Go(func() {
			for i := range each {
				pass, verdict := r.Enter(Call{Key: strconv.Itoa(i % 3), Priority: int8(n%4 - 1), Strict: n%3 == 0})
				if verdict == Queued {
					_, _ = pass.Wait(context.Background())
				}
				time.Sleep(time.Microsecond)
				pass.Done(Success)
			}
		})
	}
	running.Wait()
	if _, c := r.Status(); c.Admitted+c.Shed != callers*each || c.InFlight != 0 {
		t.Errorf("the counts are %+v", c)
	}
	for p := range r.shares.tables {
		for i := range r.shares.tables[p].Load().cells {
			if waiting := r.shares.tables[p].Load().cells[i].waiting.Load(); waiting != 0 {
				t.Fatalf("a cell still counts %d waiting", waiting)
			}
		}
	}
}
