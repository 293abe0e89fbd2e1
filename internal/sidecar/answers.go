package sidecar

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

const healthy = `{"status":"ok"}`

// answer starts a JSON answer, and returns it for the body to be added.
func answer(c *fasthttp.RequestCtx, status int) *fasthttp.Response {
	c.SetStatusCode(status)
	c.SetContentType("application/json")
	c.Response.Header.Set("Cache-Control", "no-store")
	return &c.Response
}

func answerLease(c *fasthttp.RequestCtx, id leaseID) {
	var room [96]byte
	body := id.appendTo(append(room[:0], `{"decision":"allow","lease":"`...))
	answer(c, http.StatusOK).AppendBody(append(body, `"}`...))
}

// answerRefusal is 429 whatever the reason, so that a caller can tell a refusal
// from a failure of the daemon.
func answerRefusal(c *fasthttp.RequestCtx, r adaptivehttp.Refusal) {
	r.SetHeaders(c.Response.Header.Set)
	milliseconds := (max(r.RetryAfter, 1)-1)/time.Millisecond + 1

	var room [160]byte
	body := append(append(room[:0], `{"decision":"`...), r.Decision()...)
	body = append(append(body, `","reason":"`...), r.Reason...)
	body = appendQuoted(append(body, `","rule":`...), r.Rule)
	body = strconv.AppendInt(append(body, `,"retry_after_ms":`...), int64(milliseconds), 10)
	answer(c, http.StatusTooManyRequests).AppendBody(append(body, '}'))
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

func appendQuoted(body []byte, text string) []byte {
	if text == "" {
		return append(body, `""`...)
	}
	quoted, _ := json.Marshal(text) // a string never fails
	return append(body, quoted...)
}
