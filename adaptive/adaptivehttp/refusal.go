package adaptivehttp

import (
	"io"
	"net/http"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/linger"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// Refusal says why a request was refused: its Status, Reason, Rule, RetryAfter and
// Quota, whether it is Degraded, and the Limiter's Err. Its methods SetHeaders and
// AppendHeaders give its headers, and CanRetry says whether it may pass later.
type Refusal = reply.Refusal

// RefusalOf translates what [adaptive.Limiter.Admit] returned for a call that
// it refused. It lets other servers refuse as [Handler] does.
func RefusalOf(d adaptive.Decision, err error) Refusal { return reply.RefusalOf(d, err) }

// AppendQuotaHeaders appends a line "Name: value\r\n" for each of RateLimit-Policy
// and RateLimit, or nothing for the zero Quota.
func AppendQuotaHeaders(lines []byte, q adaptive.Quota) []byte {
	var buffer reply.Buffer
	headers := reply.QuotaHeaders(buffer[:0], q)
	return headers.AppendLines(lines)
}

func setQuotaHeaders(header http.Header, q adaptive.Quota, backing *[2]string) {
	var buffer reply.Buffer
	headers := reply.QuotaHeaders(buffer[:0], q)
	setAll(header, &headers, backing[:0])
}

func setRefusalHeaders(l *adaptive.Limiter, header http.Header, r *Refusal) {
	var buffer reply.Buffer
	headers := reply.RefusalHeaders(buffer[:0], r)
	backing := append(make([]string, 0, 1+headers.Len()), "no-store")
	header["Cache-Control"] = backing[:1:1]
	setAll(header, &headers, backing)
	if custom := l.RefusalBy(r.Rule); custom != nil {
		for name, value := range custom.Headers {
			header[name] = []string{value}
		}
	}
}

// setAll appends the values to backing, where Header.Set would allocate a slice for each.
func setAll(header http.Header, headers *reply.Headers, backing []string) {
	headers.Each(func(name, value string) {
		n := len(backing)
		backing = append(backing, value)
		header[name] = backing[n : n+1 : n+1]
	})
}

func (h *handler) writeBody(w http.ResponseWriter, request *http.Request, r Refusal) {
	contentType, body := reply.Body(&r, h.limiter.RefusalBy(r.Rule), request.Header.Get("Accept"))
	if body == "" {
		contentType, body = reply.PlainText, reply.Text(&r)
	}
	if w.Header().Set("Content-Type", contentType); r.Status == http.StatusBadRequest {
		w.Header().Set("X-Content-Type-Options", "nosniff") // the text may quote the request
	}
	linger.SetLength(w, request, len(body))
	w.WriteHeader(r.Status)
	_, _ = io.WriteString(w, body) // fails only when the client has gone
}

// WasTurnedAway reports whether an answer's headers say that a limiter refused or
// degraded the call. No work was done, so it is neither a success nor a failure.
func WasTurnedAway(header http.Header) bool { return reasonIn(header) != "" }

func reasonIn(header http.Header) string {
	if lines := header[reply.ReasonHeader]; len(lines) > 0 {
		return lines[0]
	}
	return ""
}
