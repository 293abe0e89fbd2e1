package sidecar

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

const (
	authPath  = "/auth"
	nginxPath = "/auth-nginx"
)

// auth answers a gateway that asks whether to pass a request on.
func (s *Sidecar) auth(c *fasthttp.RequestCtx) {
	w := s.workspaces.Get().(*workspace)
	defer s.workspaces.Put(w)
	nginx := view(c.URI().PathOriginal()) == nginxPath

	// The headers are read before the body, whose trailers would join them.
	line, invalid := s.requestLine(c)
	if invalid == nil {
		invalid = w.forwarded.read(s.limiter, peerOf(c), line, &c.Request.Header)
	}
	// A gateway whose connection is closed while it sends a body takes the daemon to be down.
	if body := c.RequestBodyStream(); body != nil {
		if _, err := io.Copy(io.Discard, body); err != nil {
			answerUnreadable(c, err)
			return
		}
	}
	if invalid != nil {
		answerInvalid(c, nginx, invalid)
		return
	}

	var res result
	if f := &w.forwarded; !f.exempt {
		res = s.decideFor(c, &allowParameters{request: f.request})
	}
	// nginx reads no body, and would close a connection that brought one.
	switch {
	case res.err == nil:
		w.text = setQuota(c, w.text, &res)
		answerEmpty(c, http.StatusOK)
	case nginx:
		_, w.text = s.setEndClientHeaders(c, w.text, &res)
		answerEmpty(c, http.StatusForbidden)
	default:
		w.text = s.answerEndClient(c, w.text, &res)
	}
}

// requestLine never mixes its two sources. Envoy puts the target after /auth, and
// passes on any X-Forwarded-Uri as the end client wrote it.
func (s *Sidecar) requestLine(c *fasthttp.RequestCtx) (requestLine, error) {
	target := view(c.RequestURI())
	switch endpoint, _, _ := strings.Cut(target, "?"); {
	case strings.HasPrefix(target, authPath+"/"):
		return requestLine{method: view(c.Method()), host: view(c.Request.Header.Host()), target: target[len(authPath):]}, nil
	case endpoint != authPath && endpoint != nginxPath:
		return requestLine{}, fmt.Errorf("path %.80q is unknown: use %s, %[2]s/PATH or %s", endpoint, authPath, nginxPath)
	}
	line, err := lineInHeaders(&c.Request.Header)
	if err == nil && line.target == "" {
		line.target, err = "/", s.checkPathless(&c.Request.Header)
	}
	if err == nil && line.method == "" && s.limiter.RulesReadMethod() && s.limiter.Mode() != adaptive.Observe && isFromGateway(&c.Request.Header) {
		err = errors.New("X-Forwarded-Method is missing, and the policy has rules that go by the method: have the gateway send it")
	}
	return line, err
}

// checkPathless refuses a gateway that gives no path if that would bypass a rule.
// A caller that forwards nothing, such as curl, is asking about /.
func (s *Sidecar) checkPathless(h *fasthttp.RequestHeader) (err error) {
	if isFromGateway(h) && s.limiter.RulesReadResource() && s.limiter.Mode() != adaptive.Observe {
		err = errors.New("X-Forwarded-Uri is missing, and the policy has rules that go by the path: have the gateway send it")
	}
	if isDue(&s.pathWarning) {
		s.config.Logger.Warn("a gateway sent no X-Forwarded-Uri: its requests count as ones for /, or are refused if a rule goes by the path", "refused", err != nil)
	}
	return err
}

// answerEndClient writes a refusal that a gateway relays. A fallback's own status
// goes in a header: a 2xx would mean "do the work", and a 5xx "the daemon is down".
func (s *Sidecar) answerEndClient(c *fasthttp.RequestCtx, buffer []byte, res *result) []byte {
	r, buffer := s.setEndClientHeaders(c, buffer, res)
	fallback := res.decision.Fallback()
	if fallback == nil || !r.Degraded {
		r.Status = http.StatusTooManyRequests
		response := answer(c, r.Status)
		if contentType, body := reply.Body(&r, s.limiter.RefusalBy(r.Rule), lastLine(&c.Request.Header, "Accept")); body != "" {
			c.SetContentType(contentType)
			response.AppendBodyString(body)
			return buffer
		}
		buffer = append(reply.AppendMembers(append(buffer[:0], '{'), &r), '}')
		response.AppendBody(buffer)
		return buffer
	}
	buffer = strconv.AppendInt(buffer[:0], int64(cmp.Or(fallback.Status, http.StatusOK)), 10)
	c.Response.Header.SetBytesV("Adaptived-Fallback-Status", buffer)
	c.Response.Header.Set("X-Content-Type-Options", "nosniff")
	answer(c, http.StatusTooManyRequests).AppendBodyString(fallback.Body)
	c.SetContentType(cmp.Or(fallback.ContentType, reply.PlainText))
	return buffer
}

func (s *Sidecar) setEndClientHeaders(c *fasthttp.RequestCtx, buffer []byte, res *result) (reply.Refusal, []byte) {
	r, buffer := setRefusal(c, buffer, res)
	if custom := s.limiter.RefusalBy(r.Rule); custom != nil {
		for name, value := range custom.Headers {
			c.Response.Header.Set(name, value)
		}
	}
	return r, buffer
}

func answerInvalid(c *fasthttp.RequestCtx, nginx bool, err error) {
	c.Response.Header.Set(reply.DecisionHeader, "refuse")
	c.Response.Header.Set(reply.ReasonHeader, "invalid")
	status := http.StatusBadRequest
	if nginx {
		status = http.StatusForbidden // nginx takes any other refusal for a fault
	}
	answerError(c, status, err.Error())
}
