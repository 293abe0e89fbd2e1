// Package adaptivehttp puts an [adaptive.Limiter] in front of an HTTP handler.
//
// [Handler] needs no option. It answers 429 when a rule refuses a request, and
// 503 when the service is overloaded or the path's circuit breaker is open.
package adaptivehttp

import (
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
)

// Option changes one setting of a [Handler]. A nil argument keeps the default.
type Option func(*handler)

// WithRequest sets how a request is described to the Limiter. Start from
// [DefaultRequest] to change only some fields. A request whose description is
// invalid, such as by a key that is too long, is refused with 400.
func WithRequest(describe func(*http.Request) adaptive.Request) Option {
	return func(h *handler) { h.describe = describe }
}

// WithRefusal sets how a refusal is written. The headers of
// [Refusal.SetHeaders] are already set; write sends the status and the body.
func WithRefusal(write func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(h *handler) { h.writeRefusal = write }
}

// WithFallback sets a cheaper handler for the requests that the Limiter's mode
// degrades. When [adaptive.Limiter.Fallbacks] is full they are refused.
func WithFallback(fallback http.Handler) Option {
	return func(h *handler) { h.fallback = fallback }
}

type handler struct {
	limiter      *adaptive.Limiter
	next         http.Handler
	describe     func(*http.Request) adaptive.Request
	writeRefusal func(http.ResponseWriter, *http.Request, Refusal)
	fallback     http.Handler
}

// Handler returns a handler that runs next for the requests that l admits.
//
// A 5xx or a panic is a failure, unless the client had hung up. A stream or a
// WebSocket gives its place back when it is first flushed or is hijacked. Probes
// of /healthz, /livez and /readyz go straight to next.
//
// A call through l under the request's context shares the request's place.
func Handler(l *adaptive.Limiter, next http.Handler, options ...Option) http.Handler {
	h := &handler{limiter: l, next: next}
	for _, option := range options {
		if option != nil {
			option(h)
		}
	}
	if h.describe == nil {
		h.describe = DefaultRequest
	}
	if h.writeRefusal == nil {
		h.writeRefusal = writeAsText
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isProbe(r) {
		h.next.ServeHTTP(w, r)
		return
	}
	ctx, request := r.Context(), h.describe(r)
	d, err := h.limiter.Admit(ctx, request)
	if err != nil {
		h.turnAway(w, r, RefusalOf(d, err), d.Degrade)
		return
	}
	e := &exchange{ResponseWriter: w, ctx: ctx, decision: d}
	e.request = *r.WithContext(h.limiter.Within(ctx, request, d))
	// A panic is not recovered, so it keeps its value and its stack.
	aborted := true
	defer func() { e.finish(r, aborted) }()
	h.next.ServeHTTP(e.writer(), &e.request)
	aborted = false
}

func (h *handler) turnAway(w http.ResponseWriter, r *http.Request, refusal Refusal, degradable bool) {
	bound := h.limiter.Fallbacks()
	if degradable && h.fallback != nil && bound.TryEnter() {
		defer bound.Leave()
		refusal.Degraded = true
		refusal.addTo(w.Header())
		h.fallback.ServeHTTP(w, r)
		return
	}
	refusal.addTo(w.Header())
	h.writeRefusal(w, r, refusal)
}
