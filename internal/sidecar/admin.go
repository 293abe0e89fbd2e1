package sidecar

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/adaptived/adaptived/adaptive"
)

// status is the body of /status.
type status struct {
	adaptive.Status
	Leases leaseStats `json:"leases"`
}

func (s *Sidecar) status() status { return status{s.limiter.Status(), s.leases.stats()} }

func (s *Sidecar) adminHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s.status})
	pages := map[string]http.Handler{
		"/metrics": promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		"/status":  http.HandlerFunc(s.serveStatus),
		"/healthz": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, healthy) }),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Content-Type", "application/json")
		switch page := pages[r.URL.Path]; {
		case page == nil:
			writeError(w, http.StatusNotFound, noSuchPath(r.URL.Path,
				"/status, /metrics and /healthz", "/allow and /done are on --listen"))
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			const allowed = "GET, HEAD"
			w.Header().Set("Allow", allowed)
			writeError(w, http.StatusMethodNotAllowed, wrongMethod(r.Method, r.URL.Path, allowed))
		default:
			page.ServeHTTP(w, r)
		}
	})
}

func (s *Sidecar) serveStatus(w http.ResponseWriter, _ *http.Request) {
	body, err := json.MarshalIndent(s.status(), "", "  ")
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
