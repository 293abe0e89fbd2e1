package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	warnEvery = time.Minute
	// fullRetryAfter is a guess: a lease may be returned at any moment.
	fullRetryAfter = time.Second
	// exemptLease is the id for an exempt call. It holds nothing, and /done always takes it.
	exemptLease = "exempt"
)

// Route answers one request to the decision listener.
func (s *Sidecar) Route(c *fasthttp.RequestCtx) {
	switch path := view(c.Path()); {
	// Path is normalised, so an end client could steer it from /auth/../allow to /allow.
	case strings.HasPrefix(view(c.URI().PathOriginal()), authPath):
		s.auth(c)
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
			"/allow, /done, /auth, /auth-nginx and /healthz", "the dashboard, /status, /tuning, /metrics, /explain and /reset are on --admin-listen"))
	}
}

// workspace is the memory that one call needs. It is pooled, so that no call allocates.
type workspace struct {
	allowParameters
	forwarded forwarded
	text      []byte
	body      bytes.Buffer
	limited   io.LimitedReader
	// large says that body holds a token in largeBodies.
	large bool
}

func (s *Sidecar) release(w *workspace) {
	if w.large {
		w.large, w.body = false, bytes.Buffer{}
		<-s.largeBodies
	}
	s.workspaces.Put(w)
}

// result is the Limiter's answer to a call, with its lease if it got one.
type result struct {
	decision adaptive.Decision
	lease    leaseID
	err      error
}

func (s *Sidecar) allow(c *fasthttp.RequestCtx) {
	w := s.workspaces.Get().(*workspace)
	defer s.release(w)
	if !s.loadBody(c, w) {
		return
	}
	if err := w.read(&c.Request); err != nil {
		answerError(c, http.StatusBadRequest, err.Error())
		return
	}
	switch res := s.decideFor(c, &w.allowParameters); {
	case res.err == nil:
		w.text = answerAllowed(c, w.text, &res, w.lease)
	case errors.Is(res.err, adaptive.ErrInvalidRequest):
		answerError(c, http.StatusBadRequest, res.err.Error())
	default:
		w.text = s.answerRefusal(c, w.text, &res)
	}
}

// decideFor stops waiting if c's caller hangs up.
func (s *Sidecar) decideFor(c *fasthttp.RequestCtx, p *allowParameters) result {
	// fasthttp's context ends at shutdown, when a waiting call should still get its answer.
	ctx := context.Background()
	if caller, watched := c.Conn().(*caller); watched {
		ctx = caller.beginCall()
		defer caller.endCall()
	}
	res := s.decide(ctx, p)
	if ctx.Err() != nil {
		c.SetConnectionClose()
	}
	return res
}

func (s *Sidecar) decide(ctx context.Context, p *allowParameters) (res result) {
	switch {
	case !p.lease:
		res.decision, res.err = s.limiter.Allow(ctx, p.request)
	case !s.leases.reserve():
		return s.decideWithNoLeaseLeft(ctx, p.request)
	default:
		if res.decision, res.err = s.limiter.Admit(ctx, p.request); res.err != nil || res.decision.Exempt() {
			s.leases.unreserve()
		} else {
			res.lease = s.leases.grant(res.decision, cmp.Or(p.ttl, s.config.LeaseTimeout))
		}
	}
	return res
}

// decideWithNoLeaseLeft refuses a call and charges nothing, unless its resource is never refused.
func (s *Sidecar) decideWithNoLeaseLeft(ctx context.Context, r adaptive.Request) (res result) {
	if res.decision, res.err = s.limiter.Refuse(r, adaptive.ErrOverloaded, fullRetryAfter); !res.decision.Exempt() {
		s.leases.overflowed.Add(1)
		if isDue(&s.fullWarning) {
			s.config.Logger.Warn("every lease is held: check that callers POST /done, or raise --max-leases", "max_leases", s.config.MaxLeases)
		}
	}
	if res.err == nil {
		res.decision, res.err = s.limiter.Allow(ctx, r)
	}
	return res
}

func (s *Sidecar) done(c *fasthttp.RequestCtx) {
	w := s.workspaces.Get().(*workspace)
	defer s.release(w)
	if !s.loadBody(c, w) {
		return
	}
	var p doneParameters
	if err := p.read(&c.Request); err != nil {
		answerError(c, http.StatusBadRequest, err.Error())
		return
	}
	if id, ok := parseLeaseID(p.lease); string(p.lease) != exemptLease && (!ok || !s.leases.end(id, &p)) {
		answer(c, http.StatusNotFound).AppendBodyString(`{"error":"lease is unknown, expired or already done"}`)
		return
	}
	answerEmpty(c, http.StatusNoContent)
}
