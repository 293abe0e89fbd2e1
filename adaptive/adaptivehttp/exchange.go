package adaptivehttp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
)

// exchange is one admitted request. It watches the response to learn the outcome.
//
// It is not pooled: a handler's goroutine that outlives the request would write
// into someone else's response.
type exchange struct {
	http.ResponseWriter
	ctx      context.Context
	decision adaptive.Decision
	// request is the handler's copy, kept here to spare an allocation.
	request http.Request
	// quotaValues backs the RateLimit headers, for the same reason.
	quotaValues [2]string

	// header is nil unless the handler asked for it: asking makes net/http copy it.
	header http.Header

	// status is 0 until the final status is sent.
	status      int
	writeFailed bool
	// turnedAway says that the answer is a refusal or a fallback from further in.
	turnedAway bool
	// settled says that result is the outcome, whatever happens next.
	settled bool
	result  adaptive.Outcome
}

// finish frees every place, and shows the original request what the handler left
// on its copy: outer middleware reads the pattern, and net/http removes the
// form's temporary files.
func (e *exchange) finish(original *http.Request, aborted bool) {
	e.decision.Done(e.settle(aborted))
	if original.Pattern != e.request.Pattern {
		original.Pattern = e.request.Pattern
	}
	if original.MultipartForm != e.request.MultipartForm {
		original.MultipartForm = e.request.MultipartForm
	}
}

func (e *exchange) admission() adaptive.Decision { return e.decision }

// beginStream frees the adaptive place. Those of concurrency rules last until finish.
func (e *exchange) beginStream() {
	if !e.settled {
		e.decision.Answered(e.settle(false))
	}
}

func (e *exchange) settle(aborted bool) adaptive.Outcome {
	if !e.settled {
		e.settled, e.result = true, e.outcome(aborted)
	}
	return e.result
}

func (e *exchange) outcome(aborted bool) adaptive.Outcome {
	ended := e.ctx.Err()
	switch {
	case errors.Is(ended, context.Canceled), e.turnedAway:
		return adaptive.Ignored
	case aborted, e.status >= http.StatusInternalServerError:
		return adaptive.Failure
	case ended != nil && (e.status == 0 || e.writeFailed):
		// The deadline passed unanswered. A long poll that answers at its deadline is fine.
		return adaptive.Failure
	}
	return adaptive.Success
}

func (e *exchange) noteStatus(status int) {
	informational := status < http.StatusOK && status != http.StatusSwitchingProtocols
	if e.status == 0 && !informational {
		e.status, e.turnedAway = status, WasTurnedAway(e.header)
	}
}

func (e *exchange) noteWrite(err error) {
	e.noteStatus(http.StatusOK)
	if err != nil {
		e.writeFailed = true
	}
}

func (e *exchange) Header() http.Header {
	e.header = e.ResponseWriter.Header()
	return e.header
}

func (e *exchange) WriteHeader(status int) {
	e.ResponseWriter.WriteHeader(status)
	e.noteStatus(status)
}

func (e *exchange) Write(p []byte) (int, error) {
	n, err := e.ResponseWriter.Write(p)
	e.noteWrite(err)
	return n, err
}

func (e *exchange) WriteString(s string) (int, error) {
	n, err := io.WriteString(e.ResponseWriter, s)
	e.noteWrite(err)
	return n, err
}

// ReadFrom keeps sendfile within reach. Unlike Write, it sends no status when
// it has nothing to send.
func (e *exchange) ReadFrom(source io.Reader) (n int64, err error) {
	if direct, ok := e.ResponseWriter.(io.ReaderFrom); ok {
		n, err = direct.ReadFrom(source)
	} else {
		n, err = io.Copy(e.ResponseWriter, source)
	}
	if n > 0 {
		e.noteWrite(err)
	}
	return n, err
}

// FlushError serves [http.ResponseController].
func (e *exchange) FlushError() error {
	err := http.NewResponseController(e.ResponseWriter).Flush()
	if !errors.Is(err, http.ErrNotSupported) {
		e.noteWrite(err)
		e.beginStream()
	}
	return err
}

func (e *exchange) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(e.ResponseWriter).Hijack()
	if err == nil {
		e.noteStatus(http.StatusSwitchingProtocols)
		e.beginStream()
	}
	return conn, buffered, err
}

// CloseNotify is deprecated, but some routers assert it unchecked before they stream.
func (e *exchange) CloseNotify() <-chan bool {
	if notifier, ok := find[interface{ CloseNotify() <-chan bool }](e.ResponseWriter); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap serves [http.ResponseController].
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

// writer returns e as a Flusher or a Hijacker only if the real writer is one,
// because handlers choose what to do by asking.
func (e *exchange) writer() http.ResponseWriter {
	// With find, the assertions would miss the runtime's cache.
	var flushes, hijacks bool
	for w := e.ResponseWriter; w != nil && (!flushes || !hijacks); w = unwrap(w) {
		_, isFlusher := w.(http.Flusher)
		_, isHijacker := w.(http.Hijacker)
		flushes, hijacks = flushes || isFlusher, hijacks || isHijacker
	}
	switch {
	case flushes && hijacks:
		return flushHijacker{flusher{e}}
	case flushes:
		return flusher{e}
	case hijacks:
		return hijacker{e}
	}
	return e
}

type (
	flusher       struct{ *exchange }
	hijacker      struct{ *exchange }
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
