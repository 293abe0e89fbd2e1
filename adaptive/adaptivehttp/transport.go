package adaptivehttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/pace"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// RefusedError is a [Transport]'s error for a call that it did not send. It
// matches its Err, such as [adaptive.ErrLimited], with [errors.Is].
type RefusedError struct {
	Refusal
	Host string
	// ServerAsked says that the server's earlier answers held the call back: its
	// Retry-After, its RateLimit headers, or the pace that its refusals have set.
	// Err is then ErrOverloaded after a 503, and otherwise ErrLimited.
	ServerAsked bool
}

func (e *RefusedError) Error() string {
	switch {
	case e.ServerAsked:
		return fmt.Sprintf("adaptive: %s limits calls, and has no room for this one for another %d s", e.Host, roundup.To(time.Second, e.RetryAfter))
	case e.Rule != "":
		return fmt.Sprintf("%v: %q", e.Err, e.Rule)
	}
	return e.Err.Error()
}

func (e *RefusedError) Unwrap() error { return e.Err }

type transport struct {
	settings
	limiter *adaptive.Limiter
	base    http.RoundTripper
	pacer   *pace.Pacer
}

// Transport returns a RoundTripper that sends the calls that l admits through
// base, or through [http.DefaultTransport] if that is nil. Each host has a control
// loop of its own, and is by default the resource.
//
// Calls are paced to the limit that a server's 429s or quick 503s reveal, and
// follow its Retry-After and RateLimit headers. Nothing is retried. A call that is
// refused, or would have to wait, gets its fallback as a response, or else a
// [*RefusedError]; but see [WithWaiting].
//
// A 5xx or an error from base is a failure, unless the caller canceled. A call that
// a limit refused in the server is neither a failure nor a success.
//
// A call is settled by its answer's status and, for a rule that counts tokens, by its usage.
//
// A call gives its adaptive slot back when the headers arrive, and its slots in
// concurrency rules when the body is closed or read to its end.
func Transport(l *adaptive.Limiter, base http.RoundTripper, options ...Option) http.RoundTripper {
	t := &transport{settings: settingsOf(options), limiter: l, base: base}
	t.pacer = pace.New(pace.Config{Limiter: l, Waiting: t.waiting})
	if base == nil {
		t.base = http.DefaultTransport
	}
	if t.describe == nil {
		t.describe = DescribeOutgoing
	}
	return t
}

// DescribeOutgoing describes r as [Transport] does by default. The resource is the
// URL's host in lower case, with its port unless that is the scheme's own.
func DescribeOutgoing(r *http.Request) adaptive.Request {
	return adaptive.Request{Resource: hostOf(r.URL), Method: cmp.Or(r.Method, http.MethodGet)}
}

func hostOf(u *url.URL) string {
	host := strings.ToLower(u.Host)
	switch u.Scheme {
	case "http":
		return strings.TrimSuffix(host, ":80")
	case "https":
		return strings.TrimSuffix(host, ":443")
	}
	return host
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil {
		closeBody(r)
		return nil, fmt.Errorf("%w: it has no URL", adaptive.ErrInvalidRequest)
	}
	call := t.callOf(r)
	var meter *tokens.Meter
	if t.limiter.CountsTokens(&call.Request) {
		meter, r = tokens.Begin(r, &call.Request)
	}
	d, ticket, err := t.pacer.Admit(r.Context(), &call)
	switch {
	case err == nil:
		return t.send(r, &call, slots{d, ticket}, meter)
	case errors.Is(err, r.Context().Err()):
		closeBody(r)
		return nil, err
	}
	return t.refuse(r, d, &RefusedError{Refusal: RefusalOf(d, err), Host: call.Destination, ServerAsked: ticket.HeldBack})
}

func (t *transport) callOf(r *http.Request) pace.Call {
	call := pace.Call{
		Destination: hostOf(r.URL), Request: t.describe(r), Method: r.Method, Path: r.URL.Path,
		Credentials: pace.Credentials{Host: r.Host, Authorization: firstLine(r.Header, "Authorization"), APIKey: firstLine(r.Header, "X-Api-Key")},
	}
	if call.Request.Resource != call.Destination {
		call.Path = call.Request.Resource
	}
	return call
}

// firstLine is [http.Header.Get] for a name in canonical form, which it need not check.
func firstLine(header http.Header, name string) string {
	if lines := header[name]; len(lines) > 0 {
		return lines[0]
	}
	return ""
}

func (t *transport) refuse(r *http.Request, d adaptive.Decision, refused *RefusedError) (*http.Response, error) {
	defer closeBody(r)
	if d.Degrade {
		// A handler may change its request, and expects a body.
		own, answer := r.Clone(r.Context()), &recording{header: http.Header{}}
		if own.Body == nil {
			own.Body = http.NoBody
		}
		if t.degrade(t.limiter, answer, own, d, refused.Refusal) {
			return answer.responseTo(r), nil
		}
	}
	if refused.ServerAsked {
		t.limiter.Excuse(r.Context())
	}
	return nil, refused
}

func closeBody(r *http.Request) {
	if r.Body != nil {
		r.Body.Close()
	}
}

func (t *transport) send(r *http.Request, call *pace.Call, held slots, meter *tokens.Meter) (*http.Response, error) {
	d, ticket := held.decision, held.ticket
	d.Keep()
	outcome, bodyFollows := adaptive.Failure, false
	defer func() {
		if bodyFollows {
			d.Answered(outcome)
			return
		}
		if meter != nil {
			settleTokens(d, meter, r.Context().Err() == nil)
		}
		d.Done(outcome)
		ticket.End()
	}()
	response, err := t.base.RoundTrip(r)
	if err != nil || response == nil {
		_, refused := errors.AsType[*RefusedError](err)
		if refused || errors.Is(err, context.Canceled) || errors.Is(r.Context().Err(), context.Canceled) {
			outcome = adaptive.Ignored
		}
		// A caller who gave up may have set the model to work. Any other error costs as little as a gateway's.
		if meter != nil && r.Context().Err() == nil {
			meter.Answer(http.StatusBadGateway, nil)
		}
		return response, err
	}
	if d.SetStatus(response.StatusCode); meter != nil {
		meter.Answer(response.StatusCode, response.Header)
	}
	switch limited := ticket.Answer(r.Context(), call, answerOf(response)); {
	case limited, response.StatusCode == http.StatusTooManyRequests, WasTurnedAway(response.Header):
		// The host is neither broken nor doing the work.
		if outcome = adaptive.Ignored; response.StatusCode >= http.StatusBadRequest {
			t.limiter.Excuse(r.Context())
		}
	case response.StatusCode < http.StatusInternalServerError:
		outcome = adaptive.Success
	}
	if bodyFollows = response.Body != nil && response.Body != http.NoBody; bodyFollows {
		if meter != nil && response.StatusCode != http.StatusSwitchingProtocols {
			response.Body = &meteredBody{ReadCloser: response.Body, decision: d, meter: meter}
		}
		response.Body = holdUntilRead(response.Body, slots{d, ticket})
	}
	return response, nil
}

func answerOf(response *http.Response) pace.Answer {
	a := pace.Answer{Kind: pace.Accepted, Quota: pace.QuotaIn(response.Header)}
	switch status, reason := response.StatusCode, reasonIn(response.Header); {
	case reason == "overload":
		// A server that sheds is working at its capacity, and to hold back would leave it idle.
		// It answers 503 itself, and 429 through a gateway.
		return pace.Answer{}
	case status == http.StatusTooManyRequests:
		a.Kind = pace.Limited
	case status == http.StatusServiceUnavailable && reason != "":
		a.Kind = pace.CutOff
	case status == http.StatusServiceUnavailable:
		a.Kind = pace.Unavailable
	case status >= http.StatusInternalServerError:
		a.Kind = pace.Failed
		return a
	default:
		return a
	}
	a.RetryAfter = pace.RetryAfterIn(response.Header)
	return a
}

// CloseIdleConnections is called by [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}
