package gate

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/law"
)

func strictLaw() law.Config {
	config := law.DefaultConfig()
	config.Strict = true
	return config
}

// offer sends 100 calls of each kind at once, and returns how many of each pass.
func (r *rig) offer(noFeedback bool, kinds ...Call) []int {
	passed := make([]int, len(kinds))
	for range 100 {
		for i, c := range kinds {
			var pass Permit
			var verdict Verdict
			if noFeedback {
				verdict = r.EnterWithoutFeedback(c)
			} else {
				pass, verdict = r.Enter(c)
			}
			if pass.Done(Success); verdict == Admitted {
				passed[i]++
			}
		}
	}
	return passed
}

func TestStrictAndOtherCallsShareAGate(t *testing.T) {
	for _, noFeedback := range []bool{false, true} {
		for name, test := range map[string]struct {
			law           law.Config
			strict, other Call
		}{
			"adaptive law": {law.DefaultConfig(), Call{Strict: true}, Call{}},
			"strict law":   {strictLaw(), Call{}, Call{NotStrict: true}},
		} {
			r := newRig(t)
			r.SetLaw(test.law)
			r.Tick(nil)
			if passed := r.offer(noFeedback, test.strict, test.other); passed[0] != law.DefaultMinQPS || passed[1] != 100 {
				t.Errorf("%s, noFeedback %v: %d strict calls passed and %d others, want 10 and 100", name, noFeedback, passed[0], passed[1])
			}
		}
	}
}

func TestTheLawMayTurnStrictAndBack(t *testing.T) {
	r := newRig(t)
	for range 3 {
		for _, config := range []law.Config{strictLaw(), law.DefaultConfig()} {
			config.MaxQPS = 10
			r.SetLaw(config)
			r.now += 2 * time.Second
			r.Tick(nil)
			limits, _ := r.Status()
			if passed := r.offer(true, Call{})[0]; config.Strict != (passed == 10) || config.Strict == (passed == 100) || config.Strict != (limits.Cause == law.Strict) {
				t.Fatalf("with Strict %v, %d calls passed and the cause is %q", config.Strict, passed, limits.Cause)
			}
		}
	}
}

func TestAStrictCallWaitsForSlotsThatOthersHold(t *testing.T) {
	r := newRig(t)
	r.apply([]law.Limits{{Threshold: 1000, Brake: 1}}, law.Limits{Cause: law.Strict, Threshold: 1000, Brake: 1, Concurrency: 2}, false)
	others := []Permit{r.enter(Admitted), r.enter(Admitted)}
	strict := r.fill(Call{Strict: true})
	others = append(others, r.enter(Admitted))
	for i, want := range []Verdict{Queued, Admitted} {
		others[i].Done(Success)
		if got := verdictOf(strict[len(strict)-1]); got != want {
			t.Errorf("after %d ends the verdict is %v, want %v", i+1, got, want)
		}
	}
}

func TestAStrictFailureKeepsItsCharge(t *testing.T) {
	r := newRig(t)
	r.limit(2, 0)
	for range 2 {
		r.enterAs(Call{Strict: true}, Admitted).Done(Failure)
	}
	r.enterAs(Call{Strict: true}, Shed)
	r.enter(Admitted)
}

func TestOnlyStrictCallsFeelABrakeWithoutProof(t *testing.T) {
	r := newRig(t)
	r.SetLaw(strictLaw())
	var hot brake.Load
	hot.Readings[brake.CPU] = brake.Reading{Value: 1, Known: true}
	for range 50 {
		r.now += 100 * time.Millisecond
		r.Tick(&hot)
	}
	if passed := r.offer(true, Call{}, Call{NotStrict: true}); passed[0] > 1 || passed[1] != 100 {
		t.Errorf("beside a busy neighbour %d strict calls passed and %d others, want at most 1, and 100", passed[0], passed[1])
	}
}

func TestStopFreesStrictCalls(t *testing.T) {
	r := newRig(t)
	r.Stop()
	if passed := r.offer(false, Call{Strict: true}); passed[0] != 100 {
		t.Errorf("%d of 100 calls passed", passed[0])
	}
}
