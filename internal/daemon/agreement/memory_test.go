package agreement

import (
	"context"
	"net"

	"google.golang.org/grpc/test/bufconn"
)

// serveInMemory starts a server, which its owner must stop, and returns the way to it.
func serveInMemory(serve func(net.Listener) error) (dial func(context.Context) (net.Conn, error)) {
	listener := bufconn.Listen(4096)
	go func() { _ = serve(loopback{listener}) }()
	return listener.DialContext
}

// loopback is a listener in memory, which works on fake time, whose peers are trusted.
type loopback struct{ *bufconn.Listener }

func (l loopback) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return loopbackConn{conn}, err
}

type loopbackConn struct{ net.Conn }

func (loopbackConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
