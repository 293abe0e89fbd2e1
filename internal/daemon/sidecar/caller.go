package sidecar

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/internal/daemon/connlimit"
)

const (
	// A call is watched for a hang-up only after watchAfter, so a brief wait, as for Redis, costs nothing more.
	watchAfter = 5 * time.Millisecond
	// maxReadAhead bounds the pipelined bytes that a watch reads. A hang-up behind more goes unseen.
	maxReadAhead = maxHeadBytes
	// lingerTime is how long a caller may go on sending a request that has been refused.
	lingerTime = time.Second
)

// callerListener makes each connection a caller.
type callerListener struct {
	net.Listener
	// shuttingDown ends when no call may wait any longer.
	shuttingDown context.Context
}

func (l callerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &caller{Conn: conn, bounded: connlimit.Of(conn), peer: peerName(conn.RemoteAddr()), shuttingDown: l.shuttingDown}
	c.connected, c.disconnect = context.WithCancel(context.Background())
	return c, nil
}

// peerName is "" for a Unix socket, whose peer can choose its own name.
func peerName(address net.Addr) string {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return tcp.String()
	}
	return ""
}

func peerOf(c *fasthttp.RequestCtx) string {
	if caller, ok := c.Conn().(*caller); ok {
		return caller.peer
	}
	return peerName(c.RemoteAddr())
}

// caller is a connection that notices a hang-up while one of its calls waits.
// fasthttp does not read during a call, so a watch reads for it, and keeps
// what it gets for the next Read. A call that never waits starts no watch.
type caller struct {
	net.Conn
	bounded      *connlimit.Conn
	peer         string
	shuttingDown context.Context
	connected    context.Context
	disconnect   context.CancelFunc

	stillSending     atomic.Bool
	readBy           time.Time
	reading, writing lazyDeadline

	mu            sync.Mutex
	inCall, armed bool
	timer         *time.Timer
	watching      sync.WaitGroup

	// The watch owns these until endCall has waited for it.
	ahead             []byte
	stopShutdownWatch func() bool
}

// callContext ends when its caller hangs up, or a shutdown can wait no longer.
type callContext struct{ caller *caller }

func (callContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c callContext) Err() error                { return c.caller.connected.Err() }
func (c callContext) Value(key any) any         { return c.caller.connected.Value(key) }

func (c callContext) Done() <-chan struct{} {
	c.caller.arm()
	return c.caller.connected.Done()
}

// beginCall must be followed by endCall before the next Read.
func (c *caller) beginCall() context.Context {
	c.bounded.Busy()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inCall = true
	return callContext{c}
}

func (c *caller) arm() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.inCall || c.armed {
		return
	}
	c.armed = true
	c.watching.Add(1)
	if c.timer == nil {
		c.timer = time.AfterFunc(watchAfter, c.watch)
	} else {
		c.timer.Reset(watchAfter)
	}
}

func (c *caller) watch() {
	defer c.watching.Done()
	c.stopShutdownWatch = context.AfterFunc(c.shuttingDown, c.disconnect)
	if !c.liftDeadline() {
		return
	}
	var chunk [512]byte
	for len(c.ahead) < maxReadAhead {
		n, err := c.Conn.Read(chunk[:])
		c.ahead = append(c.ahead, chunk[:n]...)
		if err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				c.disconnect()
			}
			return
		}
	}
}

// liftDeadline lets a watch outlast the time for reading a request. It holds the
// lock so as not to undo the deadline with which endCall stops the watch.
func (c *caller) liftDeadline() (inCall bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inCall {
		_ = c.Conn.SetReadDeadline(time.Time{}) // on a broken connection the Read fails too
	}
	return c.inCall
}

func (c *caller) endCall() {
	defer c.bounded.Idle()
	c.mu.Lock()
	armed := c.armed
	c.inCall, c.armed = false, false
	c.mu.Unlock()
	switch {
	case !armed:
	case c.timer.Stop():
		c.watching.Done()
	default:
		_ = c.Conn.SetReadDeadline(time.Unix(1, 0))
		c.watching.Wait()
		_ = c.Conn.SetReadDeadline(time.Time{})
		c.reading = lazyDeadline{}
		c.stopShutdownWatch()
	}
}

func (c *caller) Read(p []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.readSocket(p)
	}
	n := copy(p, c.ahead)
	if c.ahead = c.ahead[n:]; len(c.ahead) == 0 {
		c.ahead = nil
	}
	return n, nil
}

// Close first lets an unread request arrive. Unread bytes would reset the
// connection, and a gateway that fails open would see a dead daemon, not a 400.
func (c *caller) Close() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok && c.stillSending.Swap(false) {
		if conn.CloseWrite() == nil && c.Conn.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
			_, _ = io.Copy(io.Discard, c.Conn) // ends with the caller's close or the deadline
		}
	}
	return c.Conn.Close()
}
