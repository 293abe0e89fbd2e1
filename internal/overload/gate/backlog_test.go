package gate

import (
	"testing"
)

func TestAFullBacklogDropsTheNewestOfTheLongestFlow(t *testing.T) {
	r := newRig(t)
	r.limit(1e6, 1)
	held := r.enter(Admitted)
	flood := Call{Key: "flood", Patience: Forever}
	oldest := r.enterAs(flood, Queued)
	var newest Permit
	for range MaxBacklog - 1 {
		newest = r.enterAs(flood, Queued)
	}
	r.enterAs(flood, Shed)
	r.enterAs(Call{Key: "other", Priority: -1, Patience: Forever}, Shed)

	other := r.enterAs(Call{Key: "other", Patience: Forever}, Queued)
	if admitted, err := newest.Wait(t.Context()); admitted || err != nil || r.Waiting() != MaxBacklog {
		t.Fatalf("the flood's newest call is admitted: %v, with error %v and %d waiting", admitted, err, r.Waiting())
	}
	for _, next := range []Permit{oldest, other} {
		held.Done(Success)
		if held = next; next.callState.queued {
			t.Fatal("the two keys did not take turns")
		}
	}
}
