package seldom

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneCallerInEachPeriodFindsItDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Warning
		for _, step := range []struct {
			after time.Duration
			want  int32
		}{{0, 1}, {time.Minute - 1, 0}, {1, 1}, {time.Hour, 1}, {0, 0}} {
			time.Sleep(step.after)
			var due atomic.Int32
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					if w.Due(time.Minute) {
						due.Add(1)
					}
				})
			}
			callers.Wait()
			if got := due.Load(); got != step.want {
				t.Errorf("after a further %v it was due for %d callers, want %d", step.after, got, step.want)
			}
		}
	})
}

func TestAQuietWarningAllocatesNothing(t *testing.T) {
	var w Warning
	w.Due(time.Hour)
	if n := testing.AllocsPerRun(100, func() { w.Due(time.Hour) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
