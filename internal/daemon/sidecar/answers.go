package sidecar

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/adapter/reply"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

const healthy = `{"status":"ok"}`

// answer starts a JSON answer, and returns it for the body to be added.
func answer(c *fasthttp.RequestCtx, status int) *fasthttp.Response {
	answerEmpty(c, status)
	c.SetContentType("application/json")
	return &c.Response
}

func answerEmpty(c *fasthttp.RequestCtx, status int) {
	c.SetStatusCode(status)
	c.Response.Header.SetCanonical([]byte("Cache-Control"), []byte("no-store"))
}

// answerAllowed writes in buffer, and returns it for the next call.
func answerAllowed(c *fasthttp.RequestCtx, buffer []byte, res *result, leased bool) []byte {
	buffer = setQuota(c, buffer, res)
	buffer = append(buffer[:0], `{"decision":"allow"`...)
	if leased && res.decision.Exempt() {
		buffer = append(buffer, `,"lease":"`+exemptLease+`"`...)
	} else if leased {
		buffer = append(hex.AppendEncode(append(buffer, `,"lease":"`...), res.lease[:]), '"')
	}
	buffer = append(buffer, '}')
	answer(c, http.StatusOK).AppendBody(buffer)
	return buffer
}

// answerRefusal is 429 whatever the reason, so that a caller can tell a refusal
// from a failure of the daemon. It treats buffer as answerAllowed does.
func answerRefusal(c *fasthttp.RequestCtx, buffer []byte, res *result) []byte {
	r, buffer := setRefusal(c, buffer, res)
	body := append(append(buffer[:0], `{"decision":"`...), r.Decision()...)
	body = append(append(body, `","reason":"`...), r.Reason...)
	body = appendQuoted(append(body, `","rule":`...), r.Rule)
	if r.CanRetry() {
		body = strconv.AppendInt(append(body, `,"retry_after_ms":`...), roundup.To(time.Millisecond, r.RetryAfter), 10)
	}
	if fallback := res.decision.Fallback(); r.Degraded && fallback != nil {
		body = appendFallback(append(body, `,"fallback":`...), fallback)
	}
	body = append(body, '}')
	answer(c, http.StatusTooManyRequests).AppendBody(body)
	return body
}

// appendFallback fills in the defaults, so that a caller can send the answer on as it is.
func appendFallback(body []byte, r *degrade.Response) []byte {
	body = strconv.AppendInt(append(body, `{"status":`...), int64(cmp.Or(r.Status, http.StatusOK)), 10)
	body = appendQuoted(append(body, `,"content_type":`...), cmp.Or(r.ContentType, reply.PlainText))
	return append(appendQuoted(append(body, `,"body":`...), r.Body), '}')
}

func setQuota(c *fasthttp.RequestCtx, buffer []byte, res *result) []byte {
	if quota, matched := res.decision.Quota(); matched {
		return setHeaders(c, reply.QuotaHeaders(buffer, quota))
	}
	return buffer
}

func setRefusal(c *fasthttp.RequestCtx, buffer []byte, res *result) (reply.Refusal, []byte) {
	r := reply.RefusalOf(res.decision, res.err)
	r.Degraded = res.decision.PrefersDegrade()
	return r, setHeaders(c, reply.RefusalHeaders(buffer, &r))
}

// setHeaders returns the headers' buffer, for reuse.
func setHeaders(c *fasthttp.RequestCtx, headers reply.Headers) []byte {
	for i := range headers.Len() {
		name, value := headers.At(i)
		c.Response.Header.SetCanonical([]byte(name), value)
	}
	return headers.Values
}

func answerError(c *fasthttp.RequestCtx, status int, message string) {
	answer(c, status).AppendBody(errorBody(message))
}

func answerWrongMethod(c *fasthttp.RequestCtx, allowed string) {
	c.Response.Header.Set("Allow", allowed)
	answerError(c, http.StatusMethodNotAllowed, wrongMethod(view(c.Method()), view(c.Path()), allowed))
}

func wrongMethod(method, path, allowed string) string {
	return fmt.Sprintf("method is %.20s, and %s takes only %s", method, path, allowed)
}

func noSuchPath(path, here, elsewhere string) string {
	return fmt.Sprintf("path %.80q is unknown: this listener serves %s; %s", path, here, elsewhere)
}

func errorBody(message string) []byte {
	return append(appendQuoted([]byte(`{"error":`), message), '}')
}

// appendQuoted writes a JSON string. encoding/json would allocate for each refusal.
func appendQuoted(body []byte, text string) []byte {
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
