package sidecar

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
	"github.com/adaptived/adaptived/internal/adapter/reply"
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
func (s *Sidecar) answerRefusal(c *fasthttp.RequestCtx, buffer []byte, res *result) []byte {
	r, buffer := setRefusal(c, buffer, res)
	body := reply.AppendMembers(append(buffer[:0], '{'), &r)
	if fallback := res.decision.Fallback(); r.Degraded && fallback != nil {
		body = appendFallback(append(body, `,"fallback":`...), fallback)
	}
	if custom := s.limiter.RefusalBy(r.Rule); custom != nil {
		body = appendCustom(append(body, `,"refusal":`...), custom)
	}
	body = append(body, '}')
	answer(c, http.StatusTooManyRequests).AppendBody(body)
	return body
}

// appendCustom writes the policy's refusal, for the caller to send on.
func appendCustom(body []byte, r *adaptive.Refusal) []byte {
	body = reply.AppendQuoted(append(body, `{"content_type":`...), cmp.Or(r.ContentType, reply.PlainText))
	body = append(reply.AppendQuoted(append(body, `,"body":`...), r.Body), `,"headers":{`...)
	for name, value := range r.Headers {
		body = append(reply.AppendQuoted(append(reply.AppendQuoted(body, name), ':'), value), ',')
	}
	return append(bytes.TrimSuffix(body, []byte(",")), "}}"...)
}

// appendFallback fills in the defaults, so that a caller can send the answer on as it is.
func appendFallback(body []byte, r *degrade.Response) []byte {
	body = strconv.AppendInt(append(body, `{"status":`...), int64(cmp.Or(r.Status, http.StatusOK)), 10)
	body = reply.AppendQuoted(append(body, `,"content_type":`...), cmp.Or(r.ContentType, reply.PlainText))
	return append(reply.AppendQuoted(append(body, `,"body":`...), r.Body), '}')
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
	return append(reply.AppendQuoted([]byte(`{"error":`), message), '}')
}
