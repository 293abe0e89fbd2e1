package gate

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// oneSlot lets 100 calls wait for a second, at a rate that would pass few of them.
var oneSlot = law.Limits{
	Cause: law.Queueing, Threshold: 10, Brake: 1, Concurrency: 1,
	MaxWait: 80 * time.Millisecond, DrainTime: time.Second, Capacity: 100,
}

// pass lets time go by under limits.
func (r *rig) pass(length time.Duration, limits law.Limits) {
	for end := r.now + length; r.now < end; {
		r.now += TickInterval
		r.apply([]law.Limits{limits}, limits, false)
	}
}

func TestABurstDrainsNewestFirstWhateverTheRate(t *testing.T) {
	r := newRig(t)
	r.pass(TickInterval, oneSlot)
	running := r.enter(Admitted)
	var waiting []Permit
	for range 50 {
		waiting = append(waiting, r.enter(Queued))
	}
	r.pass(100*time.Millisecond, oneSlot)
	for i := len(waiting) - 1; i >= 0; i-- {
		r.pass(TickInterval, oneSlot)
		running.Done(Success)
		if running = waiting[i]; verdictOf(running) != Admitted {
			t.Fatalf("call %d did not get the free slot", i)
		}
	}
}

func TestAQueueThatDoesNotEmptyStandsUntilItHasLostNothingForAWhile(t *testing.T) {
	r := newRig(t)
	r.pass(TickInterval, oneSlot)
	running, oldest := r.enter(Admitted), r.enter(Queued)
	r.pass(90*time.Millisecond, oneSlot)
	for range 110 {
		newest := r.enter(Queued)
		running.Done(Success)
		if running = newest; verdictOf(newest) != Admitted || verdictOf(oldest) == Shed {
			break
		}
		r.pass(TickInterval, oneSlot)
	}
	if _, counts := r.Status(); counts.Shed != 1 || r.now < time.Second {
		t.Fatalf("%d calls were shed by %v, want the oldest after a second", counts.Shed, r.now)
	}
	for _, want := range []Verdict{Shed, Queued} {
		late := r.enter(Queued)
		if r.pass(100*time.Millisecond, oneSlot); verdictOf(late) != want {
			t.Errorf("at %v a late call's verdict is not %v", r.now, want)
		}
		r.pass(time.Second, oneSlot)
	}
}

func TestAPauseGivesAQueueMoreTimeButAStallDoesNot(t *testing.T) {
	for cause, want := range map[law.Cause]time.Duration{law.Queueing: 2 * time.Second, law.Stalled: time.Second} {
		r, limits := newRig(t), oneSlot
		limits.Cause = cause
		r.pass(TickInterval, limits)
		r.enter(Admitted)
		waiting := r.enter(Queued)
		r.pass(want-TickInterval, limits)
		before := verdictOf(waiting)
		if r.pass(TickInterval, limits); before != Queued || verdictOf(waiting) != Shed {
			t.Errorf("%v: the call was not shed after %v", cause, want)
		}
	}
}

func TestADrainingQueueIsBounded(t *testing.T) {
	for capacity, want := range map[float64]int{100: 100, 1e6: maxBurst} {
		r, limits := newRig(t), oneSlot
		limits.Capacity = capacity
		r.pass(TickInterval, limits)
		if got := len(r.fill(Call{})) - 1; got != want {
			t.Errorf("%d calls wait at a capacity of %v, want %d", got, capacity, want)
		}
	}
}

func TestOnlyAHigherPriorityKeepsALateCallAheadOfATimelyOne(t *testing.T) {
	for late, goesFirst := range map[rank]bool{rankOf(1, underShare): false, rankOf(2, atShare): true} {
		q := queue{capacity: 8, maxWait: 50}
		old := &callState{admission: admission{rank: late}}
		q.push(old, 0)
		q.push(&callState{admission: admission{rank: rankOf(1, atShare)}}, 60)
		if got := q.next(60) == old; got != goesFirst {
			t.Errorf("a late call of rank %d goes first: %v", late, got)
		}
	}
}

func TestALateCallIsShedWithHalfItsTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.pass(TickInterval, oneSlot)
		r.enter(Admitted)
		for timeout, want := range map[time.Duration]time.Duration{600 * time.Millisecond: 300 * time.Millisecond, 100 * time.Millisecond: 90 * time.Millisecond} {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			start := time.Now()
			if admitted, err := r.enter(Queued).Wait(ctx); admitted || err != nil || time.Since(start) != want {
				t.Errorf("with %v to go, the wait = %v, %v after %v", timeout, admitted, err, time.Since(start))
			}
			cancel()
		}
		if _, counts := r.Status(); counts.Shed != 2 {
			t.Errorf("%d calls count as shed, want 2", counts.Shed)
		}
	})
}
