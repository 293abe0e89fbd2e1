package connlimit

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// Conn is a connection that may be closed for a new one, except between
// [Conn.Busy] and [Conn.Idle]. Only the server's writes count as activity, so a
// client gains nothing by trickling bytes.
type Conn struct {
	net.Conn
	listener *listener
	// index is its position in the listener's conns.
	index   int
	removal sync.Once

	// servedAt is when the server accepted it or last wrote to it.
	servedAt atomic.Int64
	busy     atomic.Int32
}

// Of returns conn as a Conn, or nil if its listener has no bound.
func Of(conn net.Conn) *Conn {
	c, _ := conn.(*Conn)
	return c
}

type contextKey struct{}

// WithConn is a ConnContext for an http.Server.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, contextKey{}, Of(conn))
}

// In returns what [WithConn] put in ctx, or nil.
func In(ctx context.Context) *Conn {
	c, _ := ctx.Value(contextKey{}).(*Conn)
	return c
}

// Busy says that the client is waiting for the server. Calls nest, and c may be nil.
func (c *Conn) Busy() {
	if c != nil {
		c.busy.Add(1)
	}
}

// Idle undoes one Busy, for good or while the server waits for the client.
func (c *Conn) Idle() {
	if c != nil {
		c.busy.Add(-1)
	}
}

func (c *Conn) touch() { c.servedAt.Store(int64(c.listener.group.now())) }

// Write counts as idle time, since the client may not be reading.
func (c *Conn) Write(p []byte) (int, error) {
	c.touch()
	c.Idle()
	defer c.Busy()
	return c.Conn.Write(p)
}

// CloseWrite closes the sending half.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close takes the connection off its listener's count.
func (c *Conn) Close() error {
	c.removal.Do(func() { c.listener.remove(c) })
	return c.Conn.Close()
}
