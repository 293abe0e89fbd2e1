package adaptiveadmin

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"

	"github.com/adaptived/adaptived/internal/support/chart"
)

var (
	//go:embed assets/page.html
	pageHTML string
	//go:embed assets/live.html
	liveHTML string
	//go:embed assets/dashboard.css
	dashboardStyle string
	//go:embed assets/dashboard.js
	dashboardScript string
)

// page is the dashboard in one piece, so that it works under any prefix and loads
// before its visitor has given a token.
type page struct {
	body, securityPolicy string
	live                 *template.Template
}

func newPage() *page {
	// A browser hashes the text after it has dropped the carriage returns of a Windows checkout.
	style := strings.ReplaceAll(string(chart.Stylesheet())+dashboardStyle, "\r", "")
	script := strings.ReplaceAll(dashboardScript, "\r", "")
	return &page{
		body:           strings.NewReplacer("/* style */", style, "/* script */", script).Replace(pageHTML),
		securityPolicy: loadNothing + "; connect-src 'self'; img-src data:; style-src " + hashSource(style) + "; script-src " + hashSource(script),
		live:           template.Must(template.New("live").Parse(liveHTML)),
	}
}

func hashSource(text string) string {
	digest := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

func (p *page) serve(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Security-Policy", p.securityPolicy)
	writeHTML(w, status, []byte(p.body))
}

func (p *page) serveLive(w http.ResponseWriter, r *record) { servePart(w, p.live, r.live()) }

func servePart[T live | lookup](w http.ResponseWriter, part *template.Template, shown T) {
	var body bytes.Buffer
	if err := part.Execute(&body, shown); err != nil {
		newAPIError(http.StatusInternalServerError, "the dashboard was not drawn: %v", err).write(w)
		return
	}
	writeHTML(w, http.StatusOK, body.Bytes())
}

func writeHTML(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
