package sidecar

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
)

// loadBody bounds the body that fasthttp streams, and reports false if it has answered instead.
func (s *Sidecar) loadBody(c *fasthttp.RequestCtx, w *workspace) bool {
	if !c.Request.IsBodyStream() {
		return true
	}
	w.body.Reset()
	err := w.readBody(c, largeBodyBytes)
	if errors.Is(err, fasthttp.ErrBodyTooLarge) && c.Request.Header.ContentLength() <= maxBodyBytes {
		// A connection keeps the buffers of its largest request.
		c.SetConnectionClose()
		select {
		case s.largeBodies <- struct{}{}:
			w.large, err = true, w.readBody(c, maxBodyBytes)
		default:
			leaveUnread(c)
			w.text = s.answerRefusal(c, w.text, &result{decision: adaptive.Decision{RetryAfter: time.Second}, err: adaptive.ErrOverloaded})
			return false
		}
	}
	if err != nil {
		answerUnreadable(c, err)
		return false
	}
	c.Request.SetBody(w.body.Bytes())
	return true
}

// readBody reads on until the body ends or has more than limit bytes.
func (w *workspace) readBody(c *fasthttp.RequestCtx, limit int) error {
	w.limited = io.LimitedReader{R: c.RequestBodyStream(), N: int64(limit + 1 - w.body.Len())}
	switch _, err := w.body.ReadFrom(&w.limited); {
	case err != nil:
		return err
	case w.body.Len() > limit:
		return fasthttp.ErrBodyTooLarge
	case w.body.Len() < c.Request.Header.ContentLength():
		return io.ErrUnexpectedEOF
	}
	return nil
}

func leaveUnread(c *fasthttp.RequestCtx) {
	c.SetConnectionClose()
	if caller, ok := c.Conn().(*caller); ok {
		caller.stillSending.Store(true)
	}
}

// answerUnreadable serves a request that could not be read to its end.
func answerUnreadable(c *fasthttp.RequestCtx, err error) {
	leaveUnread(c)
	_, headTooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case headTooLarge || errors.Is(err, fasthttp.ErrBodyTooLarge):
		answerError(c, http.StatusBadRequest, fmt.Sprintf(
			"the request is too large: key may be at most %d bytes, resource %d, the URL and headers %d, and the body %d",
			adaptive.MaxKeyBytes, adaptive.MaxResourceBytes, maxHeadBytes, maxBodyBytes))
	case isNetErr && netErr.Timeout():
		answerError(c, http.StatusRequestTimeout, fmt.Sprint("the request did not arrive within ", readTimeout))
	default:
		answerError(c, http.StatusBadRequest, "the request is not valid HTTP/1.1: check the Host header, and escape spaces in the URL")
	}
}
