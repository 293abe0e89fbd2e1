package sidecar

import (
	"runtime"
	"time"
)

// deadlineSlack is how much too soon a deadline may fall.
const deadlineSlack = 100 * time.Millisecond

// lazyDeadline remembers a socket's deadline, so that a busy connection need not move
// a timer for each request. Only the goroutine that serves the connection uses it.
type lazyDeadline struct{ at time.Time }

// moveTo reports false if the deadline that the socket has will do.
func (d *lazyDeadline) moveTo(wanted time.Time) bool {
	if early := wanted.Sub(d.at); early >= 0 && early < deadlineSlack {
		return false
	}
	d.at = wanted
	return true
}

// SetReadDeadline takes effect at the next Read. Most requests arrive whole, and
// so never need the second of the two that fasthttp sets.
func (c *caller) SetReadDeadline(t time.Time) error {
	c.readBy = t
	return nil
}

func (c *caller) readSocket(p []byte) (int, error) {
	if c.reading.moveTo(c.readBy) {
		_ = c.Conn.SetReadDeadline(c.readBy) // on a broken connection the Read fails too
	}
	return c.Conn.Read(p)
}

// Write keeps its own time limit. fasthttp would write "100 Continue" and its
// errors under the previous answer's deadline, which may have passed.
func (c *caller) Write(p []byte) (int, error) {
	if by := time.Now().Add(writeTimeout); c.writing.moveTo(by) {
		_ = c.SetWriteDeadline(by) // as in readSocket
	}
	// Yield, so that the next request may arrive while other connections are served.
	// That spares a read that finds nothing and a wait for the poller.
	defer runtime.Gosched()
	return c.Conn.Write(p)
}
