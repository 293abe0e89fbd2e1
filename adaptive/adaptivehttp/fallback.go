package adaptivehttp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/adapter/identify"
	"github.com/adaptived/adaptived/internal/adapter/linger"
)

// degrade answers a call that was refused with its fallback, if it may have one.
func (s *settings) degrade(l *adaptive.Limiter, w http.ResponseWriter, r *http.Request, d adaptive.Decision, refusal Refusal) (answered bool) {
	fallback := s.fallback
	if ofResource := d.Fallback(); ofResource != nil {
		fallback = ofResource
	}
	// A gRPC client could not read a fixed HTTP answer.
	if !d.Degrade || fallback == nil || d.Fallback() != nil && identify.IsGRPC(r) {
		return false
	}
	answered, _ = degrade.Run(r.Context(), l.Fallbacks(), func(context.Context, error) (bool, error) {
		refusal.Degraded = true
		setRefusalHeaders(l, w.Header(), &refusal)
		if fixed := d.Fallback(); fixed != nil {
			linger.SetLength(w, r, len(fixed.Body))
		}
		fallback.ServeHTTP(w, r)
		return true, nil
	}, nil)
	return answered
}

// recording turns what a fallback writes into a client's response. The one in
// httptest would link package testing into every program.
type recording struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (c *recording) Header() http.Header { return c.header }

func (c *recording) WriteHeader(status int) {
	if c.status == 0 && status >= http.StatusOK {
		c.status = status
	}
}

func (c *recording) Write(p []byte) (int, error) {
	c.WriteHeader(http.StatusOK)
	return c.body.Write(p)
}

func (c *recording) responseTo(r *http.Request) *http.Response {
	c.WriteHeader(http.StatusOK)
	response := &http.Response{
		Status: fmt.Sprint(c.status, " ", http.StatusText(c.status)), StatusCode: c.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: c.header, Body: io.NopCloser(&c.body), ContentLength: int64(c.body.Len()), Request: r,
	}
	if r.Method == http.MethodHead {
		response.Body = http.NoBody
	}
	return response
}
