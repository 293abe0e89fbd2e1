// Package adaptivehttp puts an [adaptive.Limiter] in front of an HTTP handler, or
// around an HTTP client's calls.
//
// [Handler] needs no option. It answers 429 when a rule refuses a request, and
// 503 when the service is overloaded or the route's circuit breaker is open.
// [Transport] limits, breaks and degrades outgoing calls by host.
package adaptivehttp

import (
	"net/http"
	"time"

	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
	"github.com/adaptived/adaptived/internal/adapter/linger"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
)

type handler struct {
	settings
	limiter *adaptive.Limiter
	next    http.Handler
	// mux is next, if that is one.
	mux         *http.ServeMux
	costWarning rate.Sometimes
}

// Handler returns a handler that runs next for the requests that l admits.
//
// A 5xx or a panic is a failure, unless the client had hung up. An answer that
// is flushed is an [adaptive.Stream], with an event at each flush. A WebSocket gives
// its adaptive slot back when it is hijacked. Both hold their slots in concurrency
// rules until next returns. Exempt resources go
// straight to next, as do checks of /healthz and the other usual probe paths at a
// probe's pace, unless the policy names them.
//
// The call is settled by the answer's status, its [CostHeader] and, for a rule that counts
// tokens, its usage. A call through l under the request's context shares the request's slot.
func Handler(l *adaptive.Limiter, next http.Handler, options ...Option) http.Handler {
	h := &handler{settings: settingsOf(options), limiter: l, next: next, costWarning: rate.Sometimes{Interval: time.Minute}}
	h.mux, _ = next.(*http.ServeMux)
	if h.writeRefusal == nil {
		h.writeRefusal = h.writeBody
	}
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if identify.IsProbe(r.Method, r.URL.Path, r.URL.RawPath) && identify.ExemptsProbe(h.limiter, callOf(r), r.Header.Values) {
		h.serveUncounted(w, r)
		return
	}
	var request adaptive.Request
	if h.describe != nil {
		request = h.describe(r)
	} else {
		var buffer [identify.UsualLabels]adaptive.Label
		request = describe(h.limiter, r, buffer[:0])
	}
	if r.URL.RawPath != "" || request.Resource != r.URL.Path {
		// A resource that WithRequest chose, such as a route, needs no aliases.
		if request.Aliases == nil && request.Resource == identify.Resource(r.URL.Path) {
			var buffer [adaptive.MaxAliases]string
			request.Aliases = identify.AppendAliases(buffer[:0], request.Resource, r.URL.Path, r.URL.RawPath)
		}
	}
	if request.Route == "" {
		request.Route = h.routeOf(r, request.Resource)
	}
	if h.outage != nil {
		if wait := h.outage(); wait > 0 {
			if d, err := h.limiter.Refuse(request, adaptive.ErrBreakerOpen, wait); err != nil {
				h.refuse(w, r, d, err)
				return
			}
		}
	}
	ctx, passed := r.Context(), r
	var meter *tokens.Meter
	if h.limiter.CountsTokens(&request) {
		meter, passed = tokens.Begin(r, &request)
	}
	d, err := h.limiter.Admit(ctx, request)
	switch {
	case err != nil:
		h.refuse(w, r, d, err)
		return
	case d.Exempt():
		h.serveUncounted(w, passed)
		return
	}
	d.Keep()
	rw := &responseWriter{ResponseWriter: w, handler: h, ctx: ctx, decision: d, meter: meter, isGRPC: identify.IsGRPC(r)}
	if quota, matched := d.Quota(); matched {
		setQuotaHeaders(w.Header(), quota, &rw.quotaValues)
	}
	rw.request = *passed.WithContext(h.limiter.Within(ctx, request, d))
	// A panic is not recovered, so it keeps its value and its stack.
	aborted := true
	defer func() { rw.finish(r, aborted) }()
	if h.fallback != nil || d.Fallback() != nil {
		defer d.WatchCaller(ctx, false)()
	}
	h.next.ServeHTTP(rw.writer(), &rw.request)
	aborted = false
}

// serveUncounted only keeps the cost from the client.
func (h *handler) serveUncounted(w http.ResponseWriter, r *http.Request) {
	rw := &responseWriter{ResponseWriter: w, handler: h, ctx: r.Context()}
	defer rw.settle(true)
	h.next.ServeHTTP(rw.writer(), r)
}

// DecisionOf returns the decision that admitted the request which w answers, or
// the zero Decision if [Handler] did not count the request. A handler that knows
// its outcome better than its status shows calls [adaptive.Decision.Answered] on
// it, from any goroutine. The first outcome reported stands.
func DecisionOf(w http.ResponseWriter) adaptive.Decision {
	if rw, ok := find[interface{ admission() adaptive.Decision }](w); ok {
		return rw.admission()
	}
	return adaptive.Decision{}
}

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, d adaptive.Decision, err error) {
	if refusal := RefusalOf(d, err); !h.degrade(h.limiter, w, r, d, refusal) {
		setRefusalHeaders(h.limiter, w.Header(), &refusal)
		h.writeRefusal(w, r, refusal)
	}
	linger.Discard(w, r)
}
