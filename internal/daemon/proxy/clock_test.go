package proxy

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPauseOfTheProxyIsNotTheUpstreamsTimeout(t *testing.T) {
	for late, want := range map[time.Duration]time.Duration{0: DefaultTimeout, time.Minute: DefaultTimeout + pauseGrace} {
		synctest.Test(t, func(t *testing.T) {
			var c clock
			start, timedOut := time.Now(), make(chan struct{})
			c.start(DefaultTimeout, defaultMaxClientWait, func() { close(timedOut) }, nil)
			c.mu.Lock()
			c.due = c.due.Add(-late)
			c.mu.Unlock()
			if <-timedOut; time.Since(start) != want {
				t.Errorf("with a timer %v late the call timed out after %v, want %v", late, time.Since(start), want)
			}
		})
	}
}
