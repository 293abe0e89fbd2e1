package connlimit

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// door is a listener in memory, so that a test runs on fake time.
type door struct {
	net.Listener
	errors []error
	conns  []net.Conn
}

func (*door) Addr() net.Addr { return &net.TCPAddr{} }

func (d *door) Accept() (conn net.Conn, err error) {
	switch {
	case len(d.errors) > 0:
		err, d.errors = d.errors[0], d.errors[1:]
	case len(d.conns) > 0:
		conn, d.conns = d.conns[0], d.conns[1:]
	default:
		err = net.ErrClosed
	}
	return conn, err
}

type clients struct {
	door
	t        *testing.T
	listener net.Listener
	// served and clients are the two ends of each connection.
	served  []*Conn
	clients []net.Conn
}

func newClients(t *testing.T, g *Group, bound Bound) *clients {
	r := &clients{t: t}
	r.listener = g.Limit(&r.door, bound)
	return r
}

func quietGroup(openFiles int) *Group { return newGroup(slog.New(slog.DiscardHandler), openFiles) }

func (r *clients) enter(count int) {
	r.t.Helper()
	for range count {
		time.Sleep(time.Millisecond)
		server, client := net.Pipe()
		r.t.Cleanup(func() { client.Close() })
		r.conns = append(r.conns, server)
		conn, err := r.listener.Accept()
		if err != nil {
			r.t.Fatal(err)
		}
		r.served, r.clients = append(r.served, Of(conn)), append(r.clients, client)
	}
	time.Sleep(time.Millisecond)
}

func (r *clients) closed() (indexes []int) {
	for i, client := range r.clients {
		if errors.Is(client.SetDeadline(time.Time{}), io.ErrClosedPipe) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (r *clients) wantClosed(want ...int) {
	r.t.Helper()
	if got := r.closed(); !slices.Equal(got, want) {
		r.t.Errorf("connections %v are closed, want %v", got, want)
	}
}

func TestTheLongestIdleIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		r := newClients(t, newGroup(slog.New(slog.NewTextHandler(&log, nil)), 1000), Bound{Connections: 4})
		r.enter(4)
		r.served[0].Busy()
		go func() { _, _ = r.clients[1].Read(make([]byte, 1)) }()
		_, _ = r.served[1].Write([]byte("a"))
		go func() { _, _ = r.clients[2].Write([]byte("trickle")) }()
		_, _ = r.served[2].Read(make([]byte, 7))
		r.enter(1)
		r.wantClosed(2)
		r.enter(2)
		r.wantClosed(1, 2, 3)
		r.served[0].Idle()
		r.enter(1)
		r.wantClosed(0, 1, 2, 3)

		r.served[6].Close()
		r.served[6].Close()
		r.enter(1)
		r.wantClosed(0, 1, 2, 3, 6)
		if strings.Count(log.String(), "too many connections") != 1 {
			t.Errorf("the log is %q, want one warning", &log)
		}
	})
}

func TestAClientThatDoesNotReadIsEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newClients(t, quietGroup(1000), Bound{Connections: 1})
		r.enter(1)
		r.served[0].Busy()
		go func() { _, _ = r.served[0].Write([]byte("unread")) }()
		r.enter(1)
		r.wantClosed(0)
	})
}

func TestWithNoneIdleTheNewcomerIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newClients(t, quietGroup(1000), Bound{Connections: 1, Refusal: HTTPRefusal})
		r.enter(1)
		r.served[0].Busy()
		server, client := net.Pipe()
		r.conns = append(r.conns, server)
		go func() { _, _ = r.listener.Accept() }()
		if got, _ := io.ReadAll(client); string(got) != HTTPRefusal {
			t.Errorf("the newcomer read %q", got)
		}
		r.wantClosed()
	})
}

func TestListenersShareTheDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Of 960 descriptors, each listener keeps those for 40 connections.
		g := quietGroup(960 + spareDescriptors)
		plain, proxy := newClients(t, g, Bound{Connections: 1000}), newClients(t, g, Bound{Connections: 1000, Upstream: true})
		wantOpen := func(wantPlain, wantProxy int) {
			t.Helper()
			if got := [2]int{len(g.listeners[0].conns), len(g.listeners[1].conns)}; got != [2]int{wantPlain, wantProxy} {
				t.Errorf("%v are open, want %d and %d", got, wantPlain, wantProxy)
			}
		}
		plain.enter(1000)
		wantOpen(880, 0)
		proxy.enter(1000)
		wantOpen(319, 320)

		for _, c := range plain.served {
			c.Close()
		}
		proxy.enter(200)
		for _, c := range proxy.served {
			c.Busy()
		}
		plain.enter(100)
		wantOpen(40, 460)
	})
}

func TestUpstreamConnectionsTakeOnlyWhatIsNotKept(t *testing.T) {
	upstream, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer upstream.Close()
	// Of 30 descriptors, the listeners keep 8 and 16.
	g := quietGroup(60)
	plain, proxy := newClients(t, g, Bound{Connections: 100}), newClients(t, g, Bound{Connections: 100, Upstream: true})
	plain.enter(fewestKept + 2)
	proxy.enter(1)
	ctx := WithConn(t.Context(), proxy.served[0])
	if _, err := Dial(ctx, new(net.Dialer), "no port"); err == nil {
		t.Fatal("a bad address was dialed")
	}
	fill := func(want int) (conns []net.Conn) {
		t.Helper()
		for range want {
			conn, err := Dial(ctx, new(net.Dialer), upstream.Addr().String())
			if err != nil {
				t.Fatalf("after %d connections: %v", len(conns), err)
			}
			t.Cleanup(func() { conn.Close() })
			conns = append(conns, conn)
		}
		if _, err := Dial(ctx, new(net.Dialer), upstream.Addr().String()); !errors.Is(err, ErrNoDescriptor) {
			t.Fatalf("one more than %d got the error %v", want, err)
		}
		return conns
	}
	first := fill(1 + 6)[0]
	plain.wantClosed(0, 1)
	first.Close()
	first.Close()
	fill(1)
	proxy.enter(1)
	fill(1)
	proxy.wantClosed()
}

func TestALackOfDescriptorsIsMadeGoodOrWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := quietGroup(1000)
		quiet, crowded := newClients(t, g, Bound{Connections: 100}), newClients(t, g, Bound{Connections: 100})
		lack := func(errno syscall.Errno) error {
			return &net.OpError{Op: "accept", Err: os.NewSyscallError("accept", errno)}
		}
		quiet.errors = []error{lack(syscall.EMFILE), lack(syscall.ENFILE), lack(syscall.ENOBUFS)}
		start := time.Now()
		if quiet.enter(1); time.Since(start) < 3*descriptorPause {
			t.Errorf("three failures took %v, so Accept spins", time.Since(start))
		}
		crowded.enter(50)
		quiet.errors = []error{lack(syscall.EMFILE)}
		quiet.enter(1)
		quiet.wantClosed()
		if got := crowded.closed(); len(got) != closedForDescriptors || got[len(got)-1] != closedForDescriptors-1 {
			t.Errorf("connections %v are closed, want the oldest %d", got, closedForDescriptors)
		}
	})
}
