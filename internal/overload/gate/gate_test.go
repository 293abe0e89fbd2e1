package gate

import (
	"context"
	"flag"
	"log"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		log.Fatal(err)
	}
	m.Run()
}

// rig is a Gate on a clock that the test moves.
type rig struct {
	*Gate
	t     testing.TB
	now   time.Duration
	wakes int
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	r.Gate = New(Config{
		Law:          law.DefaultConfig(),
		LeaseTimeout: DefaultLeaseTimeout,
		Clock:        func() time.Duration { return r.now },
		Wake:         func() { r.wakes++ },
		Seed:         1,
	})
	return r
}

// limit applies fixed limits in slot of the law's.
func (r *rig) limit(perSecond float64, concurrency int) {
	limits := law.Limits{Cause: law.Queueing, Threshold: perSecond, Brake: 1, Concurrency: concurrency}
	r.apply([]law.Limits{limits}, limits, false)
}

func (r *rig) enter(want Verdict) Permit {
	r.t.Helper()
	return r.enterAs(Call{}, want)
}

func (r *rig) enterAs(c Call, want Verdict) Permit {
	r.t.Helper()
	pass, got := r.Enter(c)
	if got != want {
		r.t.Fatalf("verdict = %v, want %v", got, want)
	}
	return pass
}

func TestAFullQueueShedsUntilACallLeavesIt(t *testing.T) {
	r := newRig(t)
	r.limit(1000, 1)
	held := r.enter(Admitted)
	var newest Permit
	for range r.adaptive.queue.capacity {
		newest = r.enter(Queued)
	}
	r.enter(Shed)
	held.Done(Success)
	if admitted, err := newest.Wait(t.Context()); !admitted || err != nil {
		t.Fatalf("the newest call's wait = %v, %v", admitted, err)
	}
	r.enter(Queued)
	r.enter(Shed)
}

func TestAVerdictStandsThoughTheContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	// Wait picks at random between a verdict and an ended context.
	for range 50 {
		r := newRig(t)
		r.limit(1000, 1)
		held, waiting := r.enter(Admitted), r.enter(Queued)
		held.Done(Success)
		if admitted, err := waiting.Wait(ctx); !admitted || err != nil || r.InFlight() != 1 {
			t.Fatalf("wait = %v, %v, with %d in flight", admitted, err, r.InFlight())
		}
	}
}

func TestASlowFailureGivesItsRateBack(t *testing.T) {
	r := newRig(t)
	r.limit(2, 0)
	failing := r.enter(Admitted)
	r.enter(Admitted).Done(Success)
	r.now += 600 * time.Millisecond
	r.enter(Shed)
	failing.Done(Failure)
	r.limit(2, 0)
	r.enter(Admitted)
	r.enter(Shed)
}

func TestRetryAfterOutlastsATickThatFollowsTheRefusal(t *testing.T) {
	r := newRig(t)
	r.limit(0.1, 0)
	r.enter(Admitted)
	r.enter(Shed)
	r.limit(0.1, 0)
	if wait := r.RetryAfter(); wait < 10*time.Second {
		t.Errorf("RetryAfter = %v, want the 10s until the next token", wait)
	}
}

func TestARestingGateIsWokenOnceByAnyCall(t *testing.T) {
	for name, call := range map[string]func(r *rig, running Permit){
		"Enter":                func(r *rig, _ Permit) { r.Enter(Call{}) },
		"EnterWithoutFeedback": func(r *rig, _ Permit) { r.EnterWithoutFeedback(Call{}) },
		"Done":                 func(_ *rig, running Permit) { running.Done(Success) },
	} {
		r := newRig(t)
		running := r.enter(Admitted)
		for r.Tick(nil) == TickInterval {
			if r.now += TickInterval; r.now > time.Minute {
				t.Fatal("an idle gate does not rest")
			}
		}
		call(r, running)
		call(r, running)
		if next := r.Tick(nil); r.wakes != 1 || next != TickInterval {
			t.Errorf("%s: %d wakes, and the next tick is in %v", name, r.wakes, next)
		}
	}
}

func TestAdmittedNeverFalls(t *testing.T) {
	r := newRig(t)
	pass := r.enter(Admitted)
	r.Status()
	// Halfway through Done, the slot is free and the outcome not yet counted.
	pass.callState.stripe.word.Add(^uint64(0))
	if _, counts := r.Status(); counts.Admitted != 1 {
		t.Errorf("admitted = %d, want 1", counts.Admitted)
	}
}

func TestPacingLastsUntilATickIsLate(t *testing.T) {
	r := newRig(t)
	r.limit(1000, 1)
	r.adaptive.limits.Pacing = true
	r.enter(Queued)
	r.now += 2 * idleInterval
	r.enter(Admitted)
}

func TestALoopThatIsHeldUpDoesNotCloseTheGate(t *testing.T) {
	r := newRig(t)
	r.limit(100, 0)
	for verdict := Admitted; verdict == Admitted; {
		_, verdict = r.Enter(Call{})
	}
	r.now += 2 * idleInterval
	admitted := 0
	for range 1000 {
		r.now += 20 * time.Millisecond
		if _, verdict := r.Enter(Call{}); verdict == Admitted {
			admitted++
		}
	}
	if admitted < 500 {
		t.Errorf("%d of 1,000 calls within the rate were admitted with no Tick", admitted)
	}
}
