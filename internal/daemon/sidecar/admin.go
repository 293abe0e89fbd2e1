package sidecar

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
)

// status is the body of /status.
type status struct {
	adaptive.Status
	Leases leaseStats `json:"leases"`
}

func (s *Sidecar) status() status { return status{s.limiter.Status(), s.leases.stats()} }

// adminHandler puts every path behind the dashboard's guard, unless it is named here.
func (s *Sidecar) adminHandler(dashboard *adaptiveadmin.Handler) http.Handler {
	own := s.adminPages()
	guarded := dashboard.Guard(own)
	others := map[string]http.Handler{
		"/": dashboard, "/live": dashboard, "/lookup": dashboard, "/tuning": dashboard,
		"/metrics": dashboard.GuardMetrics(own),
		"/healthz": own,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler, found := others[r.URL.Path]; found {
			handler.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	})
}

// adminPages serves what the daemon adds to the dashboard.
func (s *Sidecar) adminPages() http.Handler {
	registry := prometheus.NewRegistry()
	s.registerMetrics(registry)
	read := []string{http.MethodGet, http.MethodHead}
	pages := map[string]struct {
		methods []string
		http.Handler
	}{
		"/metrics": {read, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})},
		"/status":  {read, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, s.status()) })},
		"/explain": {[]string{http.MethodGet, http.MethodPost}, http.HandlerFunc(s.serveExplain)},
		"/reset":   {[]string{http.MethodPost}, http.HandlerFunc(s.serveReset)},
		"/healthz": {read, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, healthy) })},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Type", "application/json")
		switch page, found := pages[r.URL.Path]; {
		case !found:
			writeError(w, http.StatusNotFound, noSuchPath(r.URL.Path,
				"the dashboard at /, /status, /tuning, /metrics, /explain, /reset and /healthz", "/allow, /done and /auth are on --listen"))
		case !slices.Contains(page.methods, r.Method):
			allowed := strings.Join(page.methods, ", ")
			w.Header().Set("Allow", allowed)
			writeError(w, http.StatusMethodNotAllowed, wrongMethod(r.Method, r.URL.Path, allowed))
		default:
			page.ServeHTTP(w, r)
		}
	})
}

func (s *Sidecar) serveExplain(w http.ResponseWriter, r *http.Request) {
	var p allowParameters
	var explanation adaptive.Explanation
	err := readParameters(w, r, p.read)
	if err == nil {
		explanation, err = s.limiter.Explain(r.Context(), p.request)
	}
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	writeJSON(w, explanation)
}

func (s *Sidecar) serveReset(w http.ResponseWriter, r *http.Request) {
	var p resetParameters
	if err := readParameters(w, r, p.read); err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	switch err := s.limiter.Reset(r.Context(), p.rule, p.request); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, adaptive.ErrUnknownRule):
		writeError(w, http.StatusNotFound, err.Error())
	case errors.Is(err, adaptive.ErrInvalidRequest):
		writeError(w, http.StatusBadRequest, err.Error())
	default:
		writeError(w, http.StatusServiceUnavailable, err.Error())
	}
}

// readParameters copies r for /allow's own parser, so that the two cannot read a call differently.
func readParameters(w http.ResponseWriter, r *http.Request, read func(*fasthttp.Request) error) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return fmt.Errorf("the body, of at most %d bytes, was not read: %w", maxBodyBytes, err)
	}
	var call fasthttp.Request
	call.SetRequestURI(r.URL.RequestURI())
	call.Header.SetContentType(r.Header.Get("Content-Type"))
	call.SetBodyRaw(body)
	return read(&call)
}

func writeJSON[T status | adaptive.Explanation](w http.ResponseWriter, page T) {
	body, err := json.MarshalIndent(page, "", "  ")
	if err != nil {
		writeError(w, http.StatusInternalServerError, err.Error())
		return
	}
	_, _ = w.Write(append(body, '\n'))
}

func writeError(w http.ResponseWriter, code int, message string) {
	w.WriteHeader(code)
	_, _ = w.Write(errorBody(message))
}
