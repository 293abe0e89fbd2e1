package proxy

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"
)

// pipes is a listener in memory. Fake time stands still while a goroutine waits on a real socket.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (*pipes) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

// newPipedRig is for a synctest bubble, where the real timeouts cost no time and no pause of the machine trips one.
func newPipedRig(t *testing.T, handler http.HandlerFunc, adjustments ...func(*rig)) *rig {
	// net/http lingers over a connection whose request it has not read to the end.
	t.Cleanup(func() { time.Sleep(time.Second) })
	front, back := newPipes(), newPipes()
	s := newService(t, handler)
	s.Listener.Close()
	s.Listener = back
	s.Start()
	return newRig(t, s.URL, append(adjustments, withDefaultMaxClientWait, func(r *rig) {
		r.listener.Close()
		r.listener, r.dial = front, front.dial
		r.client.Transport.(*http.Transport).DialContext = front.dial
		r.upstream.http1.DialContext, r.upstream.grpc.DialContext = back.dial, back.dial
	})...)
}
