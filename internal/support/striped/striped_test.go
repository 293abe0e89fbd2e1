package striped_test

import (
	"sync"
	"testing"

	"github.com/adaptived/adaptived/internal/support/striped"
)

func TestCounterLosesNothing(t *testing.T) {
	const goroutines, each = 2 * striped.Stripes, 1000
	var (
		counter striped.Counter
		all     sync.WaitGroup
	)
	for range goroutines {
		all.Go(func() {
			for range each {
				counter.Inc()
			}
		})
	}
	all.Wait()
	if got := counter.Load(); got != goroutines*each {
		t.Errorf("count = %d, want %d", got, goroutines*each)
	}
}
