// Package testport keeps a loopback port for a test while nothing listens on it.
package testport

import (
	"net"
	"testing"
)

// Reserve returns an address that refuses connections until the test listens on
// it. A connection to it keeps the system from giving the port to anyone else.
func Reserve(t testing.TB) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	keep := func(conn net.Conn, err error) {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
	}
	address = listener.Addr().String()
	keep(net.Dial("tcp", address))
	keep(listener.Accept())
	return address
}
