package connlimit

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// Conn is a connection that may be closed to make room, except between
// [Conn.Work] and [Conn.Rest]. Only what the server does keeps it fresh, so a
// client gains nothing by trickling bytes.
type Conn struct {
	net.Conn
	listener *listener
	// index is the place in the listener's conns.
	index   int
	removal sync.Once

	// servedAt is when the server accepted it or last wrote to it.
	servedAt atomic.Int64
	working  atomic.Int32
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

// Work says that the client is waiting for the server. Calls nest, and c may be nil.
func (c *Conn) Work() {
	if c != nil {
		c.working.Add(1)
	}
}

// Rest undoes one Work, for good or while the server waits for the client.
func (c *Conn) Rest() {
	if c != nil {
		c.working.Add(-1)
	}
}

func (c *Conn) touch() { c.servedAt.Store(int64(c.listener.group.now())) }

// Write is a wait for the client, who may not be reading.
func (c *Conn) Write(p []byte) (int, error) {
	c.touch()
	c.Rest()
	defer c.Work()
	return c.Conn.Write(p)
}

// CloseWrite closes the sending half.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Close frees the connection's place.
func (c *Conn) Close() error {
	c.removal.Do(func() { c.listener.remove(c) })
	return c.Conn.Close()
}
