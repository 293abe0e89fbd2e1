package breaker_test

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

// The first failures open the breaker before any call can have succeeded.
func TestQuickFailuresAmongSlowSuccessesDoNotKeepItOpening(t *testing.T) {
	for _, keys := range []int{1, 200} {
		synctest.Test(t, func(t *testing.T) {
			set, err := breaker.NewSet(breaker.Settings{})
			if err != nil {
				t.Fatal(err)
			}
			var calls sync.WaitGroup
			const perSecond, work = 5000, 50 * time.Millisecond
			refusedLater := 0
			for i := range perSecond {
				time.Sleep(time.Second / perSecond)
				switch permit, _, ok := set.Allow("/work", strconv.Itoa(i%keys)); {
				case !ok && i > perSecond/4:
					refusedLater++
				case ok && i%3 == 0:
					permit.Done(breaker.Failure)
				case ok:
					calls.Go(func() {
						time.Sleep(work)
						permit.Done(breaker.Success)
					})
				}
			}
			if calls.Wait(); refusedLater > 0 {
				t.Errorf("with %d keys, %d calls were refused after successes had begun", keys, refusedLater)
			}
		})
	}
}
