package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// socketMode lets in the daemon's user and group. Whoever can connect is served.
	socketMode = 0o660
	// maxSocketPath leaves room for the closing NUL.
	maxSocketPath = len(syscall.RawSockaddrUnix{}.Path) - 1
)

func listen(flag, address string) (listener net.Listener, err error) {
	if path, isSocket := strings.CutPrefix(address, "unix:"); isSocket && path != "" {
		listener, err = listenOnSocket(path)
	} else if _, port, splitErr := net.SplitHostPort(address); splitErr == nil && port != "" {
		listener, err = net.Listen("tcp", address)
	} else {
		// net.Listen would take "" to mean any port on every interface.
		return nil, fmt.Errorf("--%s is %q, and must be HOST:PORT, such as 127.0.0.1:8080, or unix:PATH", flag, address)
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return listener, nil
}

func listenOnSocket(path string) (net.Listener, error) {
	switch {
	case len(path) > maxSocketPath:
		return nil, fmt.Errorf("the socket's path is %d bytes long, and may be at most %d: use a shorter or a relative one", len(path), maxSocketPath)
	case path[0] == '@':
		return nil, fmt.Errorf("%s is an abstract socket, which any user could call: name a file", path)
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	file, err := os.Lstat(path)
	if err = errors.Join(err, os.Chmod(path, socketMode)); err != nil {
		listener.Close()
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return socketListener{listener, sync.OnceFunc(func() {
		if now, err := os.Lstat(path); err == nil && os.SameFile(now, file) {
			os.Remove(path)
		}
	})}, nil
}

// removeStaleSocket clears what a killed daemon left, and nothing else.
func removeStaleSocket(path string) error {
	switch file, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case file.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket: remove it, or choose another path", path)
	}
	switch conn, err := net.DialTimeout("unix", path, time.Second); {
	case err == nil:
		conn.Close()
		return fmt.Errorf("another process is listening on %s: stop it, or choose another path", path)
	case !errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%s may be in use, and if not must be removed: %w", path, err)
	}
	return os.Remove(path)
}

// socketListener removes its file when it closes, unless another has taken its place.
type socketListener struct {
	net.Listener
	removeFile func()
}

func (l socketListener) Close() error {
	l.removeFile()
	return l.Listener.Close()
}
