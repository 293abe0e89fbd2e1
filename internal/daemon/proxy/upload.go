package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/adapter/linger"
	"github.com/adaptived/adaptived/internal/daemon/connlimit"
)

const (
	// A body of up to smallBody is read before its call is admitted, so that the
	// client's pace is no part of the call's latency.
	smallBody = 256 << 10
	// While maxBuffered bytes are held, small bodies are streamed like the others.
	maxBuffered = 64 << 20
)

// receiveBody passes on a request that has a body.
func (s *Server) receiveBody(w http.ResponseWriter, original *http.Request) {
	body := &upload{source: original.Body, client: connlimit.In(original.Context()), control: http.NewResponseController(w)}
	if original.ContentLength < 0 && s.upstream.sharesConnection(original) {
		// A stream may rightly be silent, and pings show whether its client is there.
		// Any other upload would tie up a connection to the upstream.
		body.maySitSilent = true
	}
	// net/http itself reads the body of a request that is refused.
	body.extendDeadline()
	r := *original
	r.Body = body
	if size := r.ContentLength; size > 0 && size <= smallBody && r.Header["Expect"] == nil && s.reserve(size) {
		defer s.buffered.Add(-size)
		content := make([]byte, size)
		body.buffering = true
		if _, err := io.ReadFull(body, content); err != nil {
			refuseBody(w, err)
			return
		}
		// With GetBody, a call that meets a closed connection unsent goes over another.
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
		r.Body, _ = r.GetBody()
	}
	s.guard(w, &r)
	// The middleware lingers after its own answers. A two-way stream must end with its answer.
	if c := body.call; c != nil && !c.tunnel && body.end.Load() == nil && (r.ContentLength > 0 || w.Header()["Content-Length"] != nil) {
		body.client.Idle()
		defer body.client.Busy()
		linger.Discard(w, original)
	}
}

func (s *Server) reserve(size int64) bool {
	if s.buffered.Add(size) > maxBuffered {
		s.buffered.Add(-size)
		return false
	}
	return true
}

func refuseBody(w http.ResponseWriter, err error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		http.Error(w, "the request's body stopped coming", http.StatusRequestTimeout)
	} else {
		http.Error(w, "the request's body is broken", http.StatusBadRequest)
	}
}

// upload is a request's body as it comes from the client.
type upload struct {
	source  io.Reader
	client  *connlimit.Conn
	control *http.ResponseController
	// maySitSilent frees the client from stallTimeout.
	maySitSilent bool
	// buffering says that the body is being read into memory, before its call is admitted.
	buffering bool
	// call is set once the body is being streamed to the upstream.
	call *call
	// end is io.EOF, or why the body is broken.
	end atomic.Pointer[error]
}

func (u *upload) extendDeadline() {
	if !u.maySitSilent {
		_ = u.control.SetReadDeadline(time.Now().Add(stallTimeout)) // fails only when the client has gone
	}
}

func (u *upload) Read(p []byte) (n int, err error) {
	if end := u.end.Load(); end != nil {
		// A deadline set now would end the call: net/http is reading on, to see a hang-up.
		return 0, *end
	}
	if u.buffering {
		u.extendDeadline()
	} else if u.call != nil {
		if !u.call.whileServing(u.extendDeadline) {
			return 0, http.ErrBodyReadAfterClose
		}
		u.call.clock.awaitClient()
		defer u.call.clock.doneWithClient()
	}
	u.client.Idle()
	defer u.client.Busy()
	if n, err = u.source.Read(p); err != nil {
		u.end.Store(new(err))
	}
	return n, err
}

// Close leaves the body to the server.
func (u *upload) Close() error { return nil }

// complete and broken take a nil upload for a body that has all been read.
func (u *upload) complete() bool { return u == nil || u.end.Load() != nil && u.broken() == nil }

func (u *upload) broken() error {
	if u != nil {
		if end := u.end.Load(); end != nil && !errors.Is(*end, io.EOF) {
			return *end
		}
	}
	return nil
}
