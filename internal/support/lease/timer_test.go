package lease_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/internal/support/lease"
)

func TestATimeoutCountsOnlyForItsOwnLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timeouts := make(chan time.Time)
		timer := lease.NewTimer(func() { timeouts <- time.Now() })
		start := time.Now()
		timer.Start(time.Second)
		if after := (<-timeouts).Sub(start); after != time.Second || !timer.Expired() {
			t.Errorf("timed out after %v with Expired %v, want 1s and true", after, timer.Expired())
		}
		if timer.Start(time.Second); timer.Expired() {
			t.Error("the next lease has expired with the one before")
		}
		timer.Stop()
		time.Sleep(time.Minute)
		if timer.Expired() {
			t.Error("a stopped lease has expired")
		}
	})
}
