// Package adaptiveadmin serves a live dashboard for an [adaptive.Limiter], with
// its status and its tuning:
//
//	/        the dashboard, which reads /live and /lookup
//	/status  GET: [adaptive.Status] as JSON
//	/tuning  GET, PUT or DELETE: α, β and the mode
//
// Mount it under a prefix with [http.StripPrefix], and outside the Limiter's own
// middleware, so that it answers under overload. It serves this machine alone
// unless it has a token, and never another site that is open in a browser.
package adaptiveadmin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/admintoken"
)

// Handler is the dashboard and its endpoints.
type Handler struct {
	limiter *adaptive.Limiter
	token   admintoken.Token
	history *history
	setup   setup
	// page waits for the first visit, which most processes never get.
	page     func() *page
	stop     context.CancelFunc
	sampling sync.WaitGroup
}

// Option changes one setting of a [Handler].
type Option func(*options)

type options struct {
	token string
	setup
}

// WithToken lets in callers from anywhere that send "Authorization: Bearer" and
// the token. Space around it is dropped, and an empty token is none.
func WithToken(token string) Option { return func(o *options) { o.token = token } }

// New returns a Handler that samples l once a second until [Handler.Close]. It
// fails only for a token that is not one word of printable ASCII.
func New(l *adaptive.Limiter, with ...Option) (*Handler, error) {
	var o options
	for _, option := range with {
		if option != nil {
			option(&o)
		}
	}
	token, err := admintoken.Parse(o.token)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h := &Handler{limiter: l, token: token, history: newHistory(l.Status), setup: o.setup, page: sync.OnceValue(newPage), stop: stop}
	h.sampling.Go(func() {
		for ticks := time.Tick(sampleEvery); ; {
			select {
			case <-ticks:
				h.history.sample()
			case <-ctx.Done():
				return
			}
		}
	})
	return h, nil
}

// Close stops the sampling, and leaves the Limiter and its tuning as they are.
// It may be called more than once.
func (h *Handler) Close() {
	h.stop()
	h.sampling.Wait()
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := "/" + strings.TrimPrefix(r.URL.Path, "/")
	setSafeHeaders(w)
	if denied := h.check(r); denied != nil {
		if denied.status == http.StatusUnauthorized && path == "/" && r.Method == http.MethodGet {
			// The page holds no figures, and asks for the token.
			w.Header().Set("WWW-Authenticate", challenge)
			h.page().serve(w, denied.status)
		} else {
			denied.write(w)
		}
		return
	}

	methods := []string{http.MethodGet, http.MethodHead}
	var serve func()
	switch path {
	case "/":
		serve = func() { h.page().serve(w, http.StatusOK) }
	case "/live":
		serve = func() { h.page().serveLive(w, h.view()) }
	case "/lookup":
		methods, serve = []string{http.MethodPost}, func() { h.serveLookup(w, r) }
	case "/status":
		serve = func() { writeJSON(w, http.StatusOK, h.limiter.Status()) }
	case "/tuning":
		methods, serve = append(methods, http.MethodPut, http.MethodDelete), func() { h.serveTuning(w, r) }
	default:
		newAPIError(http.StatusNotFound, "path %.80q is unknown: use /, /status or /tuning, and take a prefix off with http.StripPrefix", path).write(w)
		return
	}
	if !slices.Contains(methods, r.Method) {
		allowed := strings.Join(methods, ", ")
		w.Header().Set("Allow", allowed)
		newAPIError(http.StatusMethodNotAllowed, "method is %.20s, and %s takes only %s", r.Method, path, allowed).write(w)
		return
	}
	serve()
}

// view is the history up to the present, with what the Limiter does not know.
func (h *Handler) view() *record {
	r := h.history.view()
	if r.setup = h.setup; r.connectFailure != nil {
		r.unreachable = r.connectFailure()
	}
	return r
}

// apiError is an answer that says what was wrong with a request.
type apiError struct {
	status  int
	Message string `json:"error"`
}

func newAPIError(status int, format string, values ...any) *apiError {
	return &apiError{status, fmt.Sprintf(format, values...)}
}

func (r *apiError) write(w http.ResponseWriter) {
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", challenge)
	}
	writeJSON(w, r.status, r)
}

func writeJSON[T adaptive.Status | inForce | *apiError](w http.ResponseWriter, status int, value T) {
	body, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
}
