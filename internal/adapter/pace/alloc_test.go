//go:build !race

// The race detector makes a sync.Pool drop what it is given.

package pace

import "testing"

func TestACallThatIsNotPacedAllocatesNothing(t *testing.T) {
	p, header := newPacer(t, true), headerOf("RateLimit: \"api\";r=900;t=60\nRateLimit-Policy: \"api\";q=1000;w=60")
	if n := testing.AllocsPerRun(1000, func() {
		_ = exchange(t.Context(), p, Call{Destination: "a.example", Path: "/items/7"}, Answer{Kind: Accepted, Quota: QuotaIn(header)})
	}); n > 0 {
		t.Errorf("it allocates %v times", n)
	}
}
