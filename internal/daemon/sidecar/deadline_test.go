package sidecar

import (
	"errors"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func wantTimeout(t *testing.T, limit time.Duration, use func([]byte) (int, error)) {
	t.Helper()
	start := time.Now()
	_, err := use(make([]byte, 1))
	if took := time.Since(start); !errors.Is(err, os.ErrDeadlineExceeded) || took > limit || took <= limit-deadlineSlack {
		t.Errorf("got %v after %v, want a timeout after %v", err, took, limit)
	}
}

func TestAReadTimesOutWhateverDeadlineCameBefore(t *testing.T) {
	for _, earlier := range []time.Duration{idleTimeout, readTimeout + 1, readTimeout - deadlineSlack + 1, readTimeout - deadlineSlack, 1} {
		synctest.Test(t, func(t *testing.T) {
			c, client := pipedCaller(t.Context())
			defer client.Close()
			go func() { _, _ = io.WriteString(client, "x") }()
			_ = c.SetReadDeadline(time.Now().Add(earlier))
			if _, err := c.Read(make([]byte, 1)); err != nil {
				t.Fatal(err)
			}
			_ = c.SetReadDeadline(time.Now().Add(readTimeout))
			wantTimeout(t, readTimeout, c.Read)
		})
	}
}

func TestAReadTimesOutAfterAWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, client := pipedCaller(t.Context())
		defer client.Close()
		go func() { _, _ = io.WriteString(client, "x") }()
		_ = c.SetReadDeadline(time.Now().Add(readTimeout))
		if _, err := c.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		c.beginCall().Done()
		pass(2 * watchAfter)
		c.endCall()
		wantTimeout(t, readTimeout, c.Read)
	})
}

func TestEachWriteHasItsOwnTimeLimit(t *testing.T) {
	for _, idle := range []time.Duration{0, deadlineSlack - 1, deadlineSlack, 2 * writeTimeout} {
		synctest.Test(t, func(t *testing.T) {
			c, client := pipedCaller(t.Context())
			defer client.Close()
			go func() { _, _ = client.Read(make([]byte, 1)) }()
			if _, err := io.WriteString(c, "x"); err != nil {
				t.Fatal(err)
			}
			pass(idle)
			wantTimeout(t, writeTimeout, c.Write)
		})
	}
}
