package rawsocket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is a TCP or Unix connection.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

type conn struct {
	socket
	in, out direction
}

func wrap(inner net.Conn) net.Conn {
	s, ok := inner.(socket)
	if !ok {
		return inner
	}
	raw, err := s.SyscallConn()
	if err != nil {
		return inner
	}
	// Unlike read and write, these calls skip the kernel's file layer.
	c := &conn{
		socket: s,
		in:     direction{name: "read", trap: unix.SYS_RECVFROM, untilReady: raw.Read},
		out:    direction{name: "write", trap: unix.SYS_SENDTO, untilReady: raw.Write},
	}
	c.in.attempt, c.out.attempt = c.in.call, c.out.call
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	n, err := c.in.move(p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	for n := 0; written < len(p) && err == nil; written += n {
		n, err = c.out.move(p[written:])
	}
	return written, err
}

// direction holds one system call's arguments and results, which a closure would allocate.
type direction struct {
	name       string
	trap       uintptr
	untilReady func(attempt func(fd uintptr) bool) error
	attempt    func(fd uintptr) bool

	mu    sync.Mutex
	bytes []byte
	moved uintptr
	errno syscall.Errno
}

func (d *direction) move(p []byte) (int, error) {
	d.bytes = p
	err := d.untilReady(d.attempt)
	switch d.bytes = nil; {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, &net.OpError{Op: d.name, Err: os.NewSyscallError(d.name, d.errno)}
	}
	return int(d.moved), nil
}

// call reports false if the socket is not ready.
func (d *direction) call(fd uintptr) bool {
	for {
		d.moved, _, d.errno = syscall.RawSyscall6(d.trap, fd, uintptr(unsafe.Pointer(&d.bytes[0])), uintptr(len(d.bytes)), 0, 0, 0)
		if d.errno != syscall.EINTR {
			return d.errno != syscall.EAGAIN
		}
	}
}
