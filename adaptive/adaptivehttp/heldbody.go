package adaptivehttp

import (
	"io"
	"net/http"
	"runtime"
	"sync/atomic"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/pace"
)

// slots is what a call holds until its body ends: in concurrency rules, and under its server's cap.
type slots struct {
	decision adaptive.Decision
	ticket   pace.Ticket
}

// free reports no outcome. That was done when the headers arrived, so Ignored changes nothing.
func (s slots) free() {
	s.decision.Done(adaptive.Ignored)
	s.ticket.End()
}

// heldBody is a response body that holds its call's slots until it ends.
type heldBody struct {
	io.ReadCloser
	slots    slots
	released atomic.Bool
	// forgotten frees the slots of a body that is dropped unclosed.
	forgotten runtime.Cleanup
}

func holdUntilRead(body io.ReadCloser, s slots) io.ReadCloser {
	held := &heldBody{ReadCloser: body, slots: s}
	held.forgotten = runtime.AddCleanup(held, slots.free, s)
	if connection, upgraded := body.(io.Writer); upgraded {
		return heldConnection{held, connection}
	}
	return held
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.release()
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *heldBody) release() {
	if !b.released.Swap(true) {
		b.forgotten.Stop()
		b.slots.free()
	}
}

// heldConnection is the body of a 101, which the caller also writes to.
type heldConnection struct {
	*heldBody
	io.Writer
}

// Read frees nothing at the end, since the other direction may go on.
func (c heldConnection) Read(p []byte) (int, error) { return c.ReadCloser.Read(p) }

func (c heldConnection) CloseWrite() error {
	if connection, ok := c.Writer.(interface{ CloseWrite() error }); ok {
		return connection.CloseWrite()
	}
	return http.ErrNotSupported
}
