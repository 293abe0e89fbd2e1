package limiters_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

func TestAPauseDoesNotReleaseTheWholeQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, l := range []timed{
			must(limiters.NewTokenBucket(1, 1)), must(limiters.NewLeakyBucket(1, 10)),
			must(limiters.NewFixedWindow(1, time.Second)), must(limiters.NewSlidingWindow(1, time.Second, 10)),
		} {
			l.Take(1)
			passed := make(chan error, 5)
			for range cap(passed) {
				go func() { passed <- l.Wait(t.Context(), 1) }()
			}
			synctest.Wait()
			// A call a minute on, before any timer has fired, is what follows a pause.
			l.TakeAt(time.Now().Add(time.Minute), 1)
			synctest.Wait()
			equal(t, "passed at once", len(passed), 1)
			for range cap(passed) {
				equal(t, "Wait", <-passed, nil)
			}
		}
	})
}
