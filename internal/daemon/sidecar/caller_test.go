package sidecar

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// oneAtATime makes a call wait for as long as a lease is held.
func oneAtATime(t *testing.T) *Sidecar {
	s := newSidecar(t, 10, withRules(adaptive.Rule{
		Name: "one", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(1), OnLimit: adaptive.Wait, MaxWait: time.Hour,
	}))
	s.config.LeaseTimeout = time.Hour
	return s
}

const askForLease = "GET /allow?lease=true HTTP/1.1\r\nHost: test\r\n\r\n"

func (s *Sidecar) awaitWaiting(t *testing.T, want int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.status().Waiting != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d calls wait, want %d", s.status().Waiting, want)
		}
	}
}

func TestACallerWhoHangsUpFreesItsSlot(t *testing.T) {
	s := oneAtATime(t)
	r, lease := start(t, s, listen(t)), s.lease(t, "")
	for _, sent := range []string{askForLease, askForLease + askForLease} {
		conn := r.dial()
		_, _ = io.WriteString(conn, sent)
		s.awaitWaiting(t, 1)
		conn.Close()
		s.awaitWaiting(t, 0)
	}
	s.report(lease, "success")
	r.dial().roundTrip(askForLease).want(t, http.StatusOK, "lease")
}

func TestCallsSentDuringAWaitAreAnswered(t *testing.T) {
	s := oneAtATime(t)
	conn, lease := start(t, s, listen(t)).dial(), s.lease(t, "")
	for range 2 {
		_, _ = io.WriteString(conn, askForLease)
		s.awaitWaiting(t, 1)
		_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: test\r\n\r\n")
		time.Sleep(4 * watchAfter)
		s.report(lease, "success")
		lease = conn.roundTrip("").want(t, http.StatusOK, "lease").field("lease")
		conn.roundTrip("").want(t, http.StatusOK, healthy)
	}
}

func TestShutdownRefusesTheCallsThatStillWait(t *testing.T) {
	s := oneAtATime(t)
	s.config.ShutdownTimeout = 200 * time.Millisecond
	r := start(t, s, listen(t))
	s.lease(t, "")
	conn := r.dial()
	_, _ = io.WriteString(conn, askForLease)
	s.awaitWaiting(t, 1)
	stopped := make(chan error)
	go func() { stopped <- r.stop() }()
	conn.roundTrip("").want(t, http.StatusTooManyRequests, `"reason":"overload"`)
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

// pipeListener accepts one end of a pipe, which works on fake time.
type pipeListener struct {
	net.Listener
	conn net.Conn
}

func (l pipeListener) Accept() (net.Conn, error) { return l.conn, nil }

func pipedCaller(shuttingDown context.Context) (*caller, net.Conn) {
	near, far := net.Pipe()
	conn, _ := callerListener{pipeListener{conn: near}, shuttingDown}.Accept()
	return conn.(*caller), far
}

func TestAWatchOutlastsTheReadTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, client := pipedCaller(t.Context())
		_ = c.Conn.SetReadDeadline(time.Now().Add(readTimeout))
		ctx := c.beginCall()
		defer c.endCall()
		ctx.Done()
		if pass(2 * readTimeout); ctx.Err() != nil {
			t.Error("the call ended with its caller still there")
		}
		client.Close()
		if synctest.Wait(); ctx.Err() == nil {
			t.Error("the hang-up was missed")
		}
	})
}

func TestAWatchReadsOnlySoFarAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shuttingDown, endWaits := context.WithCancel(t.Context())
		c, client := pipedCaller(shuttingDown)
		sent := strings.Repeat("0123456789", maxReadAhead)
		go func() {
			_, _ = io.WriteString(client, sent)
			client.Close()
		}()
		ctx := c.beginCall()
		ctx.Done()
		pass(time.Second)
		endWaits()
		<-ctx.Done()
		c.endCall()
		if len(c.ahead) != maxReadAhead {
			t.Errorf("the watch read %d bytes, want %d", len(c.ahead), maxReadAhead)
		}
		if got, err := io.ReadAll(c); string(got) != sent || err != nil {
			t.Errorf("read %d bytes and %v, want the %d sent", len(got), err, len(sent))
		}
	})
}
