package degrade

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode"
)

// Response is a fixed HTTP answer.
type Response struct {
	Status      int    `json:"status,omitempty"`       // 0 means 200
	ContentType string `json:"content_type,omitempty"` // "" means UTF-8 plain text
	Body        string `json:"body"`
}

// Validate reports why r cannot be sent, if it cannot.
func (r Response) Validate() error {
	if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
		return fmt.Errorf("degrade: status is %d; use 200 to 599", r.Status)
	}
	switch r.Status {
	case http.StatusNoContent, http.StatusResetContent, http.StatusNotModified:
		if r.Body != "" {
			return fmt.Errorf("degrade: status %d carries no body; remove the body or use 200", r.Status)
		}
	}
	if r.ContentType != "" && !isMediaType(r.ContentType) {
		return fmt.Errorf("degrade: content type is %q; use a media type such as application/json", r.ContentType)
	}
	return nil
}

// isMediaType is stricter than mime.ParseMediaType, which also takes a bare
// token and skips line breaks.
func isMediaType(s string) bool {
	name, _, err := mime.ParseMediaType(s)
	return err == nil && strings.Contains(name, "/") && !strings.ContainsFunc(s, unicode.IsControl)
}

// ServeHTTP writes r, marked no-store so that no cache keeps it in place of
// the real answer. An invalid r is answered with 500 and the reason.
func (r Response) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	if err := r.Validate(); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	h.Set("Content-Type", cmp.Or(r.ContentType, "text/plain; charset=utf-8"))
	h.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(cmp.Or(r.Status, http.StatusOK))
	_, _ = io.WriteString(w, r.Body) // fails only when the client has gone
}
