package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

const (
	// fullRetryAfter is a guess: a lease may be returned at any moment.
	fullRetryAfter = time.Second
	fullWarnEvery  = time.Minute
)

func (s *Sidecar) route(c *fasthttp.RequestCtx) {
	switch path := view(c.Path()); {
	case path == "/allow" && (c.IsGet() || c.IsPost()):
		s.allow(c)
	case path == "/allow":
		answerWrongMethod(c, "GET, POST")
	case path == "/done" && c.IsPost():
		s.done(c)
	case path == "/done":
		answerWrongMethod(c, "POST")
	case path == "/healthz" && (c.IsGet() || c.IsHead()):
		answer(c, http.StatusOK).AppendBodyString(healthy)
	case path == "/healthz":
		answerWrongMethod(c, "GET, HEAD")
	default:
		answerError(c, http.StatusNotFound, noSuchPath(path,
			"/allow, /done and /healthz", "/status and /metrics are on --admin-listen"))
	}
}

func (s *Sidecar) allow(c *fasthttp.RequestCtx) {
	p := s.parameters.Get().(*allowParameters)
	defer s.parameters.Put(p)
	if err := p.read(c); err != nil {
		answerError(c, http.StatusBadRequest, err.Error())
		return
	}
	d, lease, err := s.decide(p)
	switch {
	case err == nil && p.lease:
		answerLease(c, lease)
	case err == nil:
		answer(c, http.StatusOK).AppendBodyString(`{"decision":"allow"}`)
	case errors.Is(err, adaptive.ErrInvalidRequest):
		answerError(c, http.StatusBadRequest, err.Error())
	default:
		refusal := adaptivehttp.RefusalOf(d, err)
		// With no fallback to offer, only the lenient mode degrades.
		refusal.Degraded = s.limiter.Mode() == adaptive.Lenient
		answerRefusal(c, refusal)
	}
}

func (s *Sidecar) decide(p *allowParameters) (d adaptive.Decision, lease leaseID, err error) {
	// fasthttp's context ends at shutdown, when a waiting call should still get its answer.
	ctx := context.Background()
	if p.lease {
		if s.leases.reserve() {
			if d, err = s.limiter.Admit(ctx, p.request); err != nil {
				s.leases.unreserve()
				return d, lease, err
			}
			return d, s.leases.grant(d, cmp.Or(p.ttl, s.config.LeaseTimeout)), nil
		}
		s.warnFull()
		if s.limiter.Mode() != adaptive.Observe {
			return adaptive.Decision{RetryAfter: fullRetryAfter}, lease, adaptive.ErrOverloaded
		}
	}
	d, err = s.limiter.Allow(ctx, p.request)
	return d, leaseID{}, err
}

func (s *Sidecar) warnFull() {
	now, next := int64(time.Since(s.started)), s.nextFullWarning.Load()
	if now >= next && s.nextFullWarning.CompareAndSwap(next, now+int64(fullWarnEvery)) {
		s.config.Logger.Warn("every lease is held: check that callers POST /done, or raise --max-leases",
			"max_leases", s.config.MaxLeases)
	}
}

func (s *Sidecar) done(c *fasthttp.RequestCtx) {
	var p doneParameters
	if err := p.read(c); err != nil {
		answerError(c, http.StatusBadRequest, err.Error())
		return
	}
	if id, ok := parseLeaseID(p.lease); !ok || !s.leases.end(id, p.outcome) {
		answer(c, http.StatusNotFound).AppendBodyString(`{"error":"lease is unknown, expired or already done"}`)
		return
	}
	c.Response.Header.Set("Cache-Control", "no-store")
	c.SetStatusCode(http.StatusNoContent)
}

// answerUnreadable serves a request that fasthttp could not read.
func answerUnreadable(c *fasthttp.RequestCtx, err error) {
	_, headTooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case headTooLarge || errors.Is(err, fasthttp.ErrBodyTooLarge):
		answerError(c, http.StatusBadRequest, fmt.Sprintf(
			"the request is too large: key may be at most %d bytes, resource %d, the URL and headers %d, and the body %d",
			adaptive.MaxKeyBytes, adaptive.MaxResourceBytes, maxHeadBytes, maxBodyBytes))
	case isNetErr && netErr.Timeout():
		answerError(c, http.StatusRequestTimeout, fmt.Sprint("the request did not arrive within ", readTimeout))
	default:
		answerError(c, http.StatusBadRequest, "the request is not valid HTTP/1.1: check the Host header, and escape spaces in the URL")
	}
}
