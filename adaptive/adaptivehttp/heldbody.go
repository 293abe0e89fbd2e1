package adaptivehttp

import (
	"io"
	"net/http"
	"runtime"

	"github.com/adaptived/adaptived/adaptive"
)

// heldBody is a response body that holds its call's slots in concurrency rules until it ends.
type heldBody struct {
	io.ReadCloser
	decision adaptive.Decision
	// forgotten frees the slots of a body that is dropped unclosed.
	forgotten runtime.Cleanup
}

func holdUntilRead(body io.ReadCloser, d adaptive.Decision) io.ReadCloser {
	held := &heldBody{ReadCloser: body, decision: d}
	held.forgotten = runtime.AddCleanup(held, func(d adaptive.Decision) { d.Done(adaptive.Ignored) }, d)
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

// release frees the slots. The outcome was reported when the headers arrived, so Ignored changes nothing.
func (b *heldBody) release() {
	b.forgotten.Stop()
	b.decision.Done(adaptive.Ignored)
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
