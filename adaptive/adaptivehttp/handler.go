// Package adaptivehttp puts an [adaptive.Limiter] in front of an HTTP handler.
//
// [Handler] needs no option. It answers 429 when a rule refuses a request, and
// 503 when the service is overloaded or the path's circuit breaker is open.
package adaptivehttp

import (
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/identify"
)

// Option changes one setting of a [Handler]. A nil argument keeps the default.
type Option func(*handler)

// WithRequest sets how a request is described to the Limiter. Start from
// [Describe] to change only some fields. A request whose description is
// invalid, such as by a key that is too long, is refused with 400.
func WithRequest(describe func(*http.Request) adaptive.Request) Option {
	return func(h *handler) { h.describe = describe }
}

// WithRefusal sets how a refusal is written. The headers of
// [Refusal.SetHeaders] are already set; write sends the status and the body.
func WithRefusal(write func(http.ResponseWriter, *http.Request, Refusal)) Option {
	return func(h *handler) { h.writeRefusal = write }
}

// WithFallback sets a cheaper handler for the requests that are degraded and
// whose resource has no fallback in the policy. When [adaptive.Limiter.Fallbacks]
// is full they are refused.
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
// WebSocket gives its adaptive place back when it is first flushed or is hijacked,
// and its places in concurrency rules when next returns. Exempt resources go
// straight to next, as do probes of /healthz, /livez and /readyz unless the
// policy names them.
//
// A call through l under the request's context shares the request's place.
func Handler(l *adaptive.Limiter, next http.Handler, options ...Option) http.Handler {
	h := &handler{limiter: l, next: next}
	for _, option := range options {
		if option != nil {
			option(h)
		}
	}
	if h.writeRefusal == nil {
		h.writeRefusal = writeAsText
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if identify.IsProbe(r.Method, r.URL.Path, r.URL.RawPath) && !h.limiter.Names(r.URL.Path) {
		h.next.ServeHTTP(w, r)
		return
	}
	var request adaptive.Request
	if h.describe != nil {
		request = h.describe(r)
	} else {
		var room [usualLabels]adaptive.Label
		request = describe(h.limiter, r, room[:0])
	}
	if r.URL.RawPath != "" || request.Resource != r.URL.Path {
		// A resource that WithRequest chose, such as a route, needs no aliases.
		if request.Aliases == nil && request.Resource == identify.Resource(r.URL.Path) {
			var room [2]string
			request.Aliases = identify.AppendAliases(room[:0], request.Resource, r.URL.Path, r.URL.RawPath)
		}
	}
	ctx := r.Context()
	d, err := h.limiter.Admit(ctx, request)
	switch {
	case err != nil:
		h.turnAway(w, r, d, err)
		return
	case d.Exempt():
		h.next.ServeHTTP(w, r)
		return
	}
	d.Keep()
	if quota, matched := d.Quota(); matched {
		addQuota(w.Header(), quota)
	}
	e := &exchange{ResponseWriter: w, ctx: ctx, decision: d}
	e.request = *r.WithContext(h.limiter.Within(ctx, request, d))
	// A panic is not recovered, so it keeps its value and its stack.
	aborted := true
	defer func() { e.finish(r, aborted) }()
	h.next.ServeHTTP(e.writer(), &e.request)
	aborted = false
}

func (h *handler) turnAway(w http.ResponseWriter, r *http.Request, d adaptive.Decision, err error) {
	refusal, fallback := RefusalOf(d, err), h.fallback
	if ofResource := d.Fallback(); ofResource != nil {
		fallback = ofResource
	}
	if bound := h.limiter.Fallbacks(); d.Degrade && fallback != nil && bound.TryEnter() {
		defer bound.Leave()
		refusal.Degraded = true
		refusal.addTo(w.Header())
		fallback.ServeHTTP(w, r)
		return
	}
	refusal.addTo(w.Header())
	h.writeRefusal(w, r, refusal)
}
