package rawsocket

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/nettest"
)

// pair returns an accepted connection and its client's.
func pair(t *testing.T, network string) (ours *conn, theirs net.Conn) {
	t.Helper()
	inner, err := nettest.NewLocalListener(network)
	if err != nil {
		t.Fatal(err)
	}
	defer inner.Close()
	if theirs, err = net.Dial(network, inner.Addr().String()); err != nil {
		t.Fatal(err)
	}
	accepted, err := Listener(inner).Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { accepted.Close(); theirs.Close() })
	return accepted.(*conn), theirs
}

func TestAConnectionKeepsTheContractOfNetConn(t *testing.T) {
	for _, network := range []string{"tcp", "unix"} {
		t.Run(network, func(t *testing.T) {
			nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
				ours, theirs := pair(t, network)
				return ours, theirs, func() { ours.Close(); theirs.Close() }, nil
			})
		})
	}
}

func TestAWriteLargerThanTheSocketsBufferArrivesWhole(t *testing.T) {
	ours, theirs := pair(t, "unix")
	sent := make([]byte, 4<<20)
	_, _ = rand.Read(sent)
	ended := make(chan error)
	go func() {
		_, err := ours.Write(sent)
		ended <- errors.Join(err, ours.CloseWrite())
	}()
	got, err := io.ReadAll(theirs)
	if err = errors.Join(err, <-ended); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d of %d bytes, and the error %v", len(got), len(sent), err)
	}
}

func TestErrorsAreThoseOfTheNetPackage(t *testing.T) {
	ours, theirs := pair(t, "unix")
	b := make([]byte, 1)
	theirs.Close()
	if n, err := ours.Read(b); n != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("a read after a hang-up got %d, %v", n, err)
	}
	if n, err := ours.Write(b); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("a write after a hang-up got %d, %v", n, err)
	}
	ours.Close()
	if n, err := ours.Read(b); n != 0 || !errors.Is(err, net.ErrClosed) {
		t.Errorf("a read after Close got %d, %v", n, err)
	}
}

func TestARoundTripAllocatesNothing(t *testing.T) {
	ours, theirs := pair(t, "unix")
	steps, b := []func([]byte) (int, error){theirs.Write, ours.Read, ours.Write, theirs.Read}, make([]byte, 1)
	if n := testing.AllocsPerRun(100, func() {
		for _, step := range steps {
			if _, err := step(b); err != nil {
				t.Fatal(err)
			}
		}
	}); n > 0 {
		t.Errorf("it allocates %v times", n)
	}
}
