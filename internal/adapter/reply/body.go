package reply

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// Body returns the policy's body for a refusal, or else problem details (RFC 9457) if the client
// asks for JSON. If neither applies it returns "", and the interface sends its own.
// custom may be nil, and accept is the request's Accept header.
func Body(r *Refusal, custom *adaptive.Refusal, accept string) (contentType, body string) {
	switch {
	case custom != nil && custom.Body != "" && r.Status != http.StatusBadRequest:
		return cmp.Or(custom.ContentType, PlainText), custom.Body
	case !asksForJSON(accept):
		return "", ""
	}
	var buffer [512]byte
	problem := AppendQuoted(append(buffer[:0], `{"type":"about:blank","title":`...), http.StatusText(r.Status))
	problem = strconv.AppendInt(append(problem, `,"status":`...), int64(r.Status), 10)
	problem = AppendQuoted(append(problem, `,"detail":`...), strings.TrimSuffix(Text(r), "\n"))
	return "application/problem+json", string(append(AppendMembers(append(problem, ','), r), '}'))
}

// Text is a refusal in one line.
func Text(r *Refusal) string {
	switch {
	case r.Reason == "invalid":
		return r.Err.Error() + "\n"
	case r.Reason == "breaker":
		return "this resource keeps failing; try again later\n"
	case r.Reason != "rule":
		return "the service is overloaded; try again later\n"
	case r.CanRetry():
		return "too many requests; try again later\n"
	}
	return "a rule does not allow this request\n"
}

// asksForJSON reports whether an Accept header names a JSON type, and prefers no text to it.
func asksForJSON(accept string) bool {
	var json, text float64
	for choice := range strings.SplitSeq(accept, ",") {
		name, parameters, _ := strings.Cut(strings.ToLower(choice), ";")
		weight := 1.0
		if _, q, weighted := strings.Cut(parameters, "q="); weighted {
			weight, _ = strconv.ParseFloat(strings.TrimSpace(q), 64) // a malformed one counts as 0
		}
		if name = strings.TrimSpace(name); name == "application/json" || strings.HasSuffix(name, "+json") {
			json = max(json, weight)
		} else if name == "text/plain" || name == "text/html" {
			text = max(text, weight)
		}
	}
	return json > 0 && json >= text
}

// AppendMembers appends a refusal's members of a JSON object: decision, reason, rule and retry_after_ms.
func AppendMembers(body []byte, r *Refusal) []byte {
	body = append(append(body, `"decision":"`...), r.Decision()...)
	body = append(append(body, `","reason":"`...), r.Reason...)
	body = AppendQuoted(append(body, `","rule":`...), r.Rule)
	if r.CanRetry() {
		body = strconv.AppendInt(append(body, `,"retry_after_ms":`...), roundup.To(time.Millisecond, r.RetryAfter), 10)
	}
	return body
}

// AppendQuoted writes a JSON string. encoding/json would allocate for each refusal.
func AppendQuoted(body []byte, text string) []byte {
	body = append(body, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			body = append(body, '\\', byte(r))
		case r < ' ':
			body = hex.AppendEncode(append(body, `\u00`...), []byte{byte(r)})
		default:
			body = utf8.AppendRune(body, r)
		}
	}
	return append(body, '"')
}
