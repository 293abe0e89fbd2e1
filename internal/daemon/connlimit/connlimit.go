// Package connlimit bounds the connections of a process's listeners, so that idle
// and slow clients can lock out no one.
//
// At its bound a listener evicts the connection that has waited longest for its
// client. Only if all of them are busy does it refuse the new one. The listeners
// together leave descriptors for the rest of the process, and when those run
// short the fullest listener evicts.
package connlimit

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/time/rate"
)

const (
	// spareDescriptors are kept for Redis, the policy file and the signals.
	spareDescriptors = 128
	// One in keptShare of the descriptors is set aside for the listeners, in
	// proportion to their bounds, and at least fewestKept connections for each.
	keptShare, fewestKept = 8, 8
	// When descriptors run out all the same, this many connections are closed at once.
	closedForDescriptors = 16
	descriptorPause      = 50 * time.Millisecond
	warnEvery            = time.Minute
)

// HTTPRefusal is a Bound's Refusal for a listener that speaks HTTP.
const HTTPRefusal = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nCache-Control: no-store\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

// Bound is what one listener asks for.
type Bound struct {
	Connections int
	// Upstream says that each connection may need another, which [Dial] makes.
	Upstream bool
	// Refusal is written to a connection that is refused.
	Refusal string
}

func (b Bound) descriptors(connections int) int {
	if b.Upstream {
		return 2 * connections
	}
	return connections
}

// Group is the listeners that share a process's descriptors.
type Group struct {
	logger      *slog.Logger
	descriptors int
	start       time.Time

	mu        sync.Mutex
	listeners []*listener
	// wanted is the descriptors that the listeners would take at the bounds they asked for.
	wanted int
}

// NewGroup returns a Group within this process's limit on open files.
func NewGroup(logger *slog.Logger) *Group { return newGroup(logger, openFileLimit()) }

func newGroup(logger *slog.Logger, openFiles int) *Group {
	return &Group{logger: logger, descriptors: openFiles - min(spareDescriptors, openFiles/2), start: time.Now()}
}

// Limit returns a listener whose connections are each a [*Conn].
func (g *Group) Limit(inner net.Listener, bound Bound) net.Listener {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := &listener{Listener: inner, group: g, bound: bound, warning: rate.Sometimes{Interval: warnEvery}}
	g.listeners = append(g.listeners, l)
	g.wanted += bound.descriptors(bound.Connections)
	return l
}

// Cut closes a listener that Limit returned, and all its connections.
func (g *Group) Cut(limited net.Listener) {
	l := limited.(*listener)
	l.Close()
	g.mu.Lock()
	conns := slices.Clone(l.conns)
	g.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
}

func (g *Group) now() time.Duration { return time.Since(g.start) }

func (g *Group) takenLocked() (descriptors int) {
	for _, l := range g.listeners {
		descriptors += l.bound.descriptors(max(len(l.conns), l.keptLocked())) + max(l.upstreams-len(l.conns), 0)
	}
	return descriptors
}

// stalestLocked takes from the fullest listener that can spare a connection.
func (g *Group) stalestLocked(canSpare func(*listener) bool) *Conn {
	fullestFirst := func(a, b *listener) int { return len(b.conns)*a.bound.Connections - len(a.conns)*b.bound.Connections }
	for _, l := range slices.SortedFunc(slices.Values(g.listeners), fullestFirst) {
		if !canSpare(l) {
			continue
		}
		if stalest := l.stalestLocked(); stalest != nil {
			return stalest
		}
	}
	return nil
}

// listener's conns and upstreams are guarded by its Group's lock.
type listener struct {
	net.Listener
	group *Group
	bound Bound
	conns []*Conn
	// upstreams counts the connections that Dial has open, or is opening.
	upstreams int

	warning rate.Sometimes
}

// Accept waits out a lack of descriptors, at which fasthttp would stop serving for good.
func (l *listener) Accept() (net.Conn, error) {
	for {
		inner, err := l.Listener.Accept()
		switch {
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM):
			l.warn("no connection can be accepted, so the longest idle are closed: raise the limit on open files", "error", err)
			if !l.group.freeDescriptors() {
				time.Sleep(descriptorPause)
			}
		case err != nil:
			return nil, err
		case l.evictWhileFull(l.nextToEvict):
			return l.add(inner), nil
		default:
			_, _ = io.WriteString(inner, l.bound.Refusal) // fits a new connection's buffer
			inner.Close()
		}
	}
}

func (l *listener) evictWhileFull(nextToEvict func() (stalest *Conn, full bool)) bool {
	for {
		stalest, full := nextToEvict()
		if !full {
			return true
		}
		l.warn("too many connections, so the longest idle are closed", "limit", l.bound.Connections, "descriptors", l.group.descriptors)
		if stalest == nil {
			return false
		}
		stalest.Close()
	}
}

func (l *listener) nextToEvict() (stalest *Conn, full bool) {
	g := l.group
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case len(l.conns) >= l.bound.Connections:
		return l.stalestLocked(), true
	case len(l.conns) >= l.keptLocked() && g.takenLocked()+l.bound.descriptors(1) > g.descriptors:
		return g.stalestLocked(func(other *listener) bool { return other == l || other.hasSpareLocked() }), true
	}
	return nil, false
}

// freeDescriptors ignores the listeners' kept shares: the descriptors that they were promised are not there.
func (g *Group) freeDescriptors() (freed bool) {
	for range closedForDescriptors {
		g.mu.Lock()
		stalest := g.stalestLocked(func(*listener) bool { return true })
		g.mu.Unlock()
		if stalest == nil {
			break
		}
		stalest.Close()
		freed = true
	}
	return freed
}

// keptLocked is the connections that no other listener can take from this one.
func (l *listener) keptLocked() int {
	share := float64(l.bound.Connections) * min(float64(l.group.descriptors)/float64(l.group.wanted), 1)
	return max(int(share/keptShare), fewestKept)
}

func (l *listener) hasSpareLocked() bool { return len(l.conns) > l.keptLocked() }

// stalestLocked is nil if every connection is busy.
func (l *listener) stalestLocked() (stalest *Conn) {
	var earliest int64
	for _, c := range l.conns {
		if at := c.servedAt.Load(); (stalest == nil || at < earliest) && c.busy.Load() <= 0 {
			stalest, earliest = c, at
		}
	}
	return stalest
}

func (l *listener) add(inner net.Conn) *Conn {
	c := &Conn{Conn: inner, listener: l}
	c.touch()
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	c.index, l.conns = len(l.conns), append(l.conns, c)
	return c
}

func (l *listener) remove(c *Conn) {
	l.group.mu.Lock()
	defer l.group.mu.Unlock()
	last := len(l.conns) - 1
	l.conns[c.index], l.conns[last].index = l.conns[last], c.index
	l.conns[last], l.conns = nil, l.conns[:last]
}

func (l *listener) warn(message string, attributes ...any) {
	due := false
	if l.warning.Do(func() { due = true }); due { // Do holds a lock, and the log may block
		l.group.logger.With("address", l.Addr().String()).Warn(message, attributes...)
	}
}
