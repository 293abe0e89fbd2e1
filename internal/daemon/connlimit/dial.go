package connlimit

import (
	"context"
	"errors"
	"net"
	"sync"
)

// ErrNoDescriptor says that the descriptors which remain are kept for others.
var ErrNoDescriptor = errors.New("no descriptor can be spared for the upstream: raise the limit on open files")

// Dial connects to an upstream for the client that [WithConn] put in ctx, if there
// is one. An HTTP/2 client can need a connection for each of its streams, so those
// beyond one for each client count against the descriptors as a new client would.
func Dial(ctx context.Context, dialer *net.Dialer, address string) (net.Conn, error) {
	client := In(ctx)
	if client == nil {
		return dialer.DialContext(ctx, "tcp", address)
	}
	l := client.listener
	if !l.evictWhileFull(l.reserveUpstream) {
		return nil, ErrNoDescriptor
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		l.releaseUpstream()
		return nil, err
	}
	return &upstreamConn{conn.(*net.TCPConn), sync.OnceFunc(l.releaseUpstream)}, nil
}

type upstreamConn struct {
	*net.TCPConn
	release func()
}

func (c *upstreamConn) Close() error {
	defer c.release()
	return c.TCPConn.Close()
}

// reserveUpstream counts one more connection to the upstream, unless the group is full.
func (l *listener) reserveUpstream() (stalest *Conn, full bool) {
	g := l.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.upstreams >= len(l.conns) && g.takenLocked() >= g.descriptors {
		return g.stalestLocked((*listener).hasSpareLocked), true
	}
	l.upstreams++
	return nil, false
}

func (l *listener) releaseUpstream() {
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	l.upstreams--
}
