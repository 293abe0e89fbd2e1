package adaptivehttp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/sse"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
)

// responseWriter wraps the writer of one admitted request, to learn the outcome from the response.
//
// It is not pooled: a handler's goroutine that outlives the request would write
// into someone else's response.
type responseWriter struct {
	http.ResponseWriter
	handler  *handler
	ctx      context.Context
	decision adaptive.Decision
	// request is the handler's copy, kept here to spare an allocation.
	request http.Request
	// quotaValues backs the RateLimit headers, for the same reason.
	quotaValues [2]string

	// header is nil unless the handler asked for it: asking makes net/http copy it.
	header http.Header

	// meter is nil unless a rule counts the call's tokens.
	meter  *tokens.Meter
	isGRPC bool

	// status is 0 until the final status is sent.
	status      int
	writeFailed bool
	// refusedInside says that the answer is a refusal or a fallback from further in.
	refusedInside bool
	// hasEvent says that the next flush sends an event.
	hasEvent bool
	// stream is set at the first flush of an answer that is a success so far.
	stream *adaptive.Stream
}

// finish frees every slot, and copies back to the original request what the handler
// left on its copy: outer middleware reads the pattern, and net/http removes the
// form's temporary files.
func (rw *responseWriter) finish(original *http.Request, aborted bool) {
	outcome := rw.outcome(aborted)
	if rw.settle(outcome == adaptive.Success); rw.stream != nil {
		rw.stream.Done(outcome)
	} else {
		rw.decision.Done(outcome)
	}
	if original.Pattern != rw.request.Pattern {
		original.Pattern = rw.request.Pattern
	}
	if original.MultipartForm != rw.request.MultipartForm {
		original.MultipartForm = rw.request.MultipartForm
	}
}

func (rw *responseWriter) admission() adaptive.Decision { return rw.decision }

// noteFlush takes the answer for a stream.
func (rw *responseWriter) noteFlush() {
	if rw.stream == nil {
		if outcome := rw.outcome(false); outcome != adaptive.Success {
			rw.decision.Answered(outcome)
			return
		}
		rw.stream = rw.decision.Stream(0)
	}
	if rw.hasEvent {
		rw.hasEvent = false
		rw.stream.Event()
	}
}

func (rw *responseWriter) outcome(aborted bool) adaptive.Outcome {
	ended := rw.ctx.Err()
	switch {
	case errors.Is(ended, context.Canceled), rw.refusedInside:
		return adaptive.Ignored
	case aborted, rw.status >= http.StatusInternalServerError:
		return adaptive.Failure
	case ended != nil && (rw.status == 0 || rw.writeFailed):
		// The deadline passed unanswered. A long poll that answers at its deadline is fine.
		return adaptive.Failure
	}
	return adaptive.Success
}

func isFinal(status int) bool {
	return status >= http.StatusOK || status == http.StatusSwitchingProtocols
}

func (rw *responseWriter) noteStatus(status int) {
	if rw.status == 0 && isFinal(status) {
		rw.status, rw.refusedInside = status, WasTurnedAway(rw.header)
	}
}

func (rw *responseWriter) noteWrite(err error) {
	rw.noteStatus(http.StatusOK)
	if err != nil {
		rw.writeFailed = true
	}
}

func (rw *responseWriter) Header() http.Header {
	rw.header = rw.ResponseWriter.Header()
	return rw.header
}

func (rw *responseWriter) WriteHeader(status int) {
	if rw.status == 0 {
		rw.beforeHeaders(status)
	}
	rw.ResponseWriter.WriteHeader(status)
	rw.noteStatus(status)
}

func (rw *responseWriter) Write(p []byte) (int, error) {
	rw.beforeBody(p)
	n, err := rw.ResponseWriter.Write(p)
	rw.hasEvent = rw.hasEvent || sse.HasEvent(p)
	rw.noteWrite(err)
	return n, err
}

func (rw *responseWriter) WriteString(s string) (int, error) {
	if rw.meter != nil {
		return rw.Write([]byte(s))
	}
	rw.beforeBody(nil)
	n, err := io.WriteString(rw.ResponseWriter, s)
	rw.hasEvent = rw.hasEvent || sse.HasEvent(s)
	rw.noteWrite(err)
	return n, err
}

// ReadFrom keeps sendfile within reach. Unlike Write, it sends no status when
// it has nothing to send.
func (rw *responseWriter) ReadFrom(source io.Reader) (n int64, err error) {
	if rw.meter != nil {
		return io.Copy(struct{ io.Writer }{rw}, source)
	}
	if rw.status == 0 {
		rw.beforeHeaders(0) // whether they are sent, and so the status, is known only afterwards
	}
	if direct, ok := rw.ResponseWriter.(io.ReaderFrom); ok {
		n, err = direct.ReadFrom(source)
	} else {
		n, err = io.Copy(rw.ResponseWriter, source)
	}
	if n > 0 {
		rw.hasEvent = true
		rw.beforeBody(nil)
		rw.noteWrite(err)
	}
	return n, err
}

// FlushError is called by [http.ResponseController].
func (rw *responseWriter) FlushError() error {
	rw.beforeBody(nil)
	err := http.NewResponseController(rw.ResponseWriter).Flush()
	if !errors.Is(err, http.ErrNotSupported) {
		rw.noteWrite(err)
		rw.noteFlush()
	}
	return err
}

func (rw *responseWriter) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(rw.ResponseWriter).Hijack()
	if err == nil {
		rw.noteStatus(http.StatusSwitchingProtocols)
		rw.decision.Answered(rw.outcome(false))
	}
	return conn, buffered, err
}

// CloseNotify is deprecated, but some routers assert it unchecked before they stream.
func (rw *responseWriter) CloseNotify() <-chan bool {
	if notifier, ok := find[interface{ CloseNotify() <-chan bool }](rw.ResponseWriter); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap is called by [http.ResponseController].
func (rw *responseWriter) Unwrap() http.ResponseWriter { return rw.ResponseWriter }

// writer returns rw as a Flusher or a Hijacker only if the real writer is one,
// because handlers choose what to do by asking.
func (rw *responseWriter) writer() http.ResponseWriter {
	// This does not use find: generic code is slower at type assertions.
	var flushes, hijacks bool
	for w := rw.ResponseWriter; w != nil && (!flushes || !hijacks); w = unwrap(w) {
		_, isFlusher := w.(http.Flusher)
		_, isHijacker := w.(http.Hijacker)
		flushes, hijacks = flushes || isFlusher, hijacks || isHijacker
	}
	switch {
	case flushes && hijacks:
		return flushHijacker{flusher{rw}}
	case flushes:
		return flusher{rw}
	case hijacks:
		return hijacker{rw}
	}
	return rw
}

type (
	flusher       struct{ *responseWriter }
	hijacker      struct{ *responseWriter }
	flushHijacker struct{ flusher }
)

func (w flusher) Flush()                                             { _ = w.FlushError() }
func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error)      { return w.hijack() }
func (w flushHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

// find returns w, or a writer that it wraps, as a T.
func find[T any](w http.ResponseWriter) (found T, ok bool) {
	for ; w != nil && !ok; w = unwrap(w) {
		found, ok = w.(T)
	}
	return found, ok
}

// unwrap returns the writer that w wraps, or nil.
func unwrap(w http.ResponseWriter) http.ResponseWriter {
	if wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter }); ok {
		return wrapper.Unwrap()
	}
	return nil
}
