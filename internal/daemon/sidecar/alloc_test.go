//go:build !race

// The race detector makes a sync.Pool drop what it is given.

package sidecar

import "testing"

func TestDecisionsAllocateNothing(t *testing.T) {
	for name, prepare := range routes() {
		if n := testing.AllocsPerRun(1000, prepare(t)); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}
}
