package pace

import "testing"

func provenCap(limit int) concurrencyLimit {
	return concurrencyLimit{limit: limit, suspected: limit, proven: true, stall: firstStall}
}

func TestACapIsLoweredOnlyByRefusalsThatComeTogether(t *testing.T) {
	c, r := provenCap(8), refusal{attempt: attempt{concurrency: 8}, others: 7}
	if c.refused(r, run{accepted: 30}); c.limit != 8 {
		t.Errorf("one refusal lowered the cap to %d", c.limit)
	}
	if c.refused(r, run{accepted: 1}); c.limit != 7 {
		t.Errorf("after a second the cap is %d, want 7", c.limit)
	}
}

func TestCallsThatNeverEndDoNotHoldEverySlotForEver(t *testing.T) {
	c := provenCap(2)
	if at := c.opensAt(2); at != firstStall {
		t.Fatalf("a third call may go at %v, want %v", at, firstStall)
	}
	c.take(firstStall, 2)
	if c.accept(attempt{concurrency: 3}); c.limit != 3 {
		t.Errorf("once it is accepted the cap is %d, want 3", c.limit)
	}
}

func TestRefusalsBelowACapDisproveIt(t *testing.T) {
	c, r := provenCap(8), refusal{attempt: attempt{concurrency: 8}, others: 7}
	for i := 1; i <= mostSurprises; i++ {
		if holds := c.refused(r, run{accepted: 30}); holds != (i < mostSurprises) {
			t.Errorf("after %d of them, that the cap holds is %v", i, holds)
		}
	}
}
