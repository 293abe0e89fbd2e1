package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const daemonTimeout = 10 * time.Second

// sidecar is the middleware of a service that leaves its decisions to the daemon.
type sidecar struct {
	client   *fasthttp.HostClient
	lease    bool
	next     http.Handler
	complain sync.Once
}

func newSidecar(daemon string, lease bool, next http.Handler) *sidecar {
	return &sidecar{lease: lease, next: next, client: &fasthttp.HostClient{
		Addr:             daemon,
		MaxConns:         math.MaxInt, // one for each request in the service: a bound would be a limiter itself
		ConnPoolStrategy: fasthttp.LIFO,
	}}
}

func (s *sidecar) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	lease, allowed, err := s.allow()
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadGateway)
	case !allowed:
		w.WriteHeader(http.StatusServiceUnavailable)
	case s.lease:
		status := serveForStatus(s.next, w, r)
		err = s.done(lease, outcome(r, status))
	default:
		s.next.ServeHTTP(w, r)
	}
	if err != nil {
		s.complain.Do(func() { log.Printf("first error from the daemon: %v", err) })
	}
}

func outcome(r *http.Request, status int) string {
	switch {
	case r.Context().Err() != nil:
		return "ignored"
	case status >= http.StatusInternalServerError:
		return "failure"
	}
	return "success"
}

func (s *sidecar) allow() (lease string, allowed bool, err error) {
	uri := "/allow"
	if s.lease {
		uri += "?lease=true"
	}
	response := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(response)
	if err := s.call(http.MethodGet, uri, response); err != nil || response.StatusCode() == http.StatusTooManyRequests {
		return "", false, err
	}
	var answer struct {
		Lease string `json:"lease"`
	}
	if s.lease {
		err = json.Unmarshal(response.Body(), &answer)
	}
	return answer.Lease, true, err
}

func (s *sidecar) done(lease, outcome string) error {
	response := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(response)
	return s.call(http.MethodPost, "/done?lease="+url.QueryEscape(lease)+"&outcome="+outcome, response)
}

func (s *sidecar) call(method, uri string, response *fasthttp.Response) error {
	request := fasthttp.AcquireRequest()
	defer fasthttp.ReleaseRequest(request)
	request.Header.SetMethod(method)
	request.SetRequestURI(uri)
	request.SetHost(s.client.Addr)
	if err := s.client.DoTimeout(request, response, daemonTimeout); err != nil {
		return err
	}
	switch status := response.StatusCode(); status {
	case http.StatusOK, http.StatusNoContent, http.StatusTooManyRequests:
		return nil
	default:
		return fmt.Errorf("%s %s: status %d: %s", method, uri, status, response.Body())
	}
}
