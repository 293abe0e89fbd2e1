package adaptivehttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// RefusedError is a [Transport]'s error for a call that it did not send. It
// matches its Err, such as [adaptive.ErrLimited], with [errors.Is].
type RefusedError struct {
	Refusal
	Host string
	// ServerAsked says that an earlier answer's Retry-After held the call back.
	// Err is then ErrLimited after a 429, and ErrOverloaded after a 503.
	ServerAsked bool
}

func (e *RefusedError) Error() string {
	switch {
	case e.ServerAsked:
		return fmt.Sprintf("adaptive: %s answered %d, and asked for no calls for another %d s", e.Host, e.Status, roundup.To(time.Second, e.RetryAfter))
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
	pauses  *pauses
}

// Transport returns a RoundTripper that sends the calls that l admits through
// base, or through [http.DefaultTransport] if that is nil. Each host has a control
// loop of its own, and is by default the resource.
//
// A call that is refused gets its fallback as a response, or else a
// [*RefusedError]. So does one that the Retry-After of an earlier 429 or 503
// covers. A 5xx or an error from base is a failure, unless the caller canceled.
// A call that adaptived refused in the server is neither a failure nor a success.
//
// A call gives its adaptive slot back when the headers arrive, and its slots in
// concurrency rules when the body is closed or read to its end.
func Transport(l *adaptive.Limiter, base http.RoundTripper, options ...Option) http.RoundTripper {
	t := &transport{settings: settingsOf(options), limiter: l, base: base, pauses: newPauses()}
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
	return adaptive.Request{Resource: hostOf(r.URL)}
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
	host, request := hostOf(r.URL), t.describe(r)
	call := outgoing{r, host, &request}
	if wait, cause := t.pauses.remaining(call); wait > 0 && r.Context().Err() == nil {
		if d, err := t.limiter.Refuse(request, cause, wait); errors.Is(err, cause) {
			return t.refuse(r, d, &RefusedError{Refusal: RefusalOf(d, cause), Host: host, ServerAsked: true})
		}
	}
	d, err := t.limiter.AdmitTo(r.Context(), host, request)
	switch {
	case err == nil:
	case errors.Is(err, r.Context().Err()):
		closeBody(r)
		return nil, err
	default:
		return t.refuse(r, d, &RefusedError{Refusal: RefusalOf(d, err), Host: host})
	}
	response, err := t.send(r, d)
	if err == nil && response != nil {
		t.pauses.note(call, response)
	}
	return response, err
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

func (t *transport) send(r *http.Request, d adaptive.Decision) (*http.Response, error) {
	d.Keep()
	outcome, bodyFollows := adaptive.Failure, false
	defer func() {
		if bodyFollows {
			d.Answered(outcome)
		} else {
			d.Done(outcome)
		}
	}()
	response, err := t.base.RoundTrip(r)
	if err != nil || response == nil {
		_, refused := errors.AsType[*RefusedError](err)
		if refused || errors.Is(err, context.Canceled) || errors.Is(r.Context().Err(), context.Canceled) {
			outcome = adaptive.Ignored
		}
		return response, err
	}
	switch {
	case response.StatusCode == http.StatusTooManyRequests, WasTurnedAway(response.Header):
		// The host is neither broken nor doing the work.
		if outcome = adaptive.Ignored; response.StatusCode >= http.StatusBadRequest {
			t.limiter.Excuse(r.Context())
		}
	case response.StatusCode < http.StatusInternalServerError:
		outcome = adaptive.Success
	}
	if bodyFollows = response.Body != nil && response.Body != http.NoBody; bodyFollows {
		response.Body = holdUntilRead(response.Body, d)
	}
	return response, nil
}

// CloseIdleConnections is called by [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}
