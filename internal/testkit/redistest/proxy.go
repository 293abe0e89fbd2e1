package redistest

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy passes connections on to a server, as a load balancer would.
type Proxy struct {
	addr   string
	target atomic.Pointer[Server]
	delay  atomic.Int64
}

// StartProxy returns a Proxy in front of target.
func StartProxy(t testing.TB, target *Server) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &Proxy{addr: listener.Addr().String()}
	p.Point(target)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", p.target.Load().Addr)
			if err != nil {
				client.Close()
				continue
			}
			relay := func(to net.Conn, from io.Reader) {
				defer context.AfterFunc(ctx, func() { to.Close() })()
				defer to.Close()
				_, _ = io.Copy(to, from) // either side may hang up
			}
			running.Go(func() { relay(server, client) })
			running.Go(func() { relay(client, delayed{server, &p.delay}) })
		}
	})
	return p
}

// URL is the proxy's redis:// URL.
func (p *Proxy) URL() string { return "redis://" + p.addr }

// Point sends new connections to another server, and leaves the open ones as they are.
func (p *Proxy) Point(target *Server) { p.target.Store(target) }

// Delay holds up each answer.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

type delayed struct {
	from  io.Reader
	delay *atomic.Int64
}

func (d delayed) Read(to []byte) (int, error) {
	n, err := d.from.Read(to)
	time.Sleep(time.Duration(d.delay.Load()))
	return n, err
}
