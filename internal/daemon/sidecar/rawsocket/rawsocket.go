// Package rawsocket reads and writes sockets without telling Go's scheduler.
//
// The net package announces each system call as one that may block. That wakes the
// runtime's monitor thread, which then polls every 20 µs and hands processors to
// other threads: a large part of the cost of a request as small as /allow. A
// socket of the net package never blocks, so the announcement can be left out.
// Waits, deadlines and closing stay with the net package.
package rawsocket

import "net"

// Listener returns a listener whose connections make raw calls on Linux, and are
// unchanged elsewhere.
func Listener(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return wrap(conn), nil
}
