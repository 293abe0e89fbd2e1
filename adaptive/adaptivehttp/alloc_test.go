//go:build !race

// The race detector makes a sync.Pool drop what it is given.

package adaptivehttp_test

import "testing"

func TestAllocations(t *testing.T) {
	// One holds the response's state and the request's copy; the other is the context.
	if n := testing.AllocsPerRun(1000, admitted(t)); n > 2 {
		t.Errorf("an admitted request allocates %v times, want at most 2", n)
	}
	// The third is the text of the RateLimit headers.
	if n := testing.AllocsPerRun(1000, withinRule(t)); n > 3 {
		t.Errorf("a request within a rule allocates %v times, want at most 3", n)
	}
	// Two hold the text of all the headers and their slices; the third is the Content-Type.
	for _, serve := range []func(){refused(t), overRule(t)} {
		if n := testing.AllocsPerRun(1000, serve); n > 3 {
			t.Errorf("a refusal allocates %v times, want at most 3", n)
		}
	}
}
