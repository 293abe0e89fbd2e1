package sidecar

import (
	"encoding/json"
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
		"/healthz": {read, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, healthy) })},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Type", "application/json")
		switch page, found := pages[r.URL.Path]; {
		case !found:
			writeError(w, http.StatusNotFound, noSuchPath(r.URL.Path,
				"the dashboard at /, /status, /tuning, /metrics, /explain and /healthz", "/allow, /done and /auth are on --listen"))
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
	explanation, err := s.explain(w, r)
	if err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	writeJSON(w, explanation)
}

// explain copies r for /allow's own parser, so that the two cannot read a call differently.
func (s *Sidecar) explain(w http.ResponseWriter, r *http.Request) (adaptive.Explanation, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		return adaptive.Explanation{}, fmt.Errorf("the body, of at most %d bytes, was not read: %w", maxBodyBytes, err)
	}
	var call fasthttp.Request
	call.SetRequestURI(r.URL.RequestURI())
	call.Header.SetContentType(r.Header.Get("Content-Type"))
	call.SetBodyRaw(body)
	var p allowParameters
	if err := p.read(&call); err != nil {
		return adaptive.Explanation{}, err
	}
	return s.limiter.Explain(r.Context(), p.request)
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
