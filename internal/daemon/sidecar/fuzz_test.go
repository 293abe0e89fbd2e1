package sidecar

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
)

// route reads a request as the server does, and is nil for one that never reaches Route.
func (s *Sidecar) route(request string) *fasthttp.RequestCtx {
	c := new(fasthttp.RequestCtx)
	if len(request) > maxHeadBytes || c.Request.Read(bufio.NewReaderSize(strings.NewReader(request), maxHeadBytes)) != nil {
		return nil
	}
	s.Route(c)
	return c
}

// A query is read as net/url reads it, or else is refused in valid JSON and charged nothing.
func FuzzAllow(f *testing.F) {
	for _, seed := range []string{"resource=/a+b&key=%E2%82%AC&cost=3&priority=high", "label.a=1&label.b&lease=true&lease_ttl=1ms", "key=a&key=b", "key=%z", "cost=-1", "\"=\xff", "=&&key"} {
		f.Add(seed)
	}
	s := newSidecar(f, DefaultMaxLeases)
	f.Fuzz(func(t *testing.T, query string) {
		before := s.limiter.Status().Calls.Admitted
		c := s.route("GET /allow?" + query + " HTTP/1.1\r\nHost: test\r\n\r\n")
		if c == nil || strings.ContainsAny(query, "\n#") {
			return
		}
		status, charged := c.Response.StatusCode(), s.limiter.Status().Calls.Admitted > before
		if !json.Valid(c.Response.Body()) || charged != (status == http.StatusOK) || !slices.Contains([]int{200, 400, 429}, status) {
			t.Fatalf("got %d %s, and charged is %t", status, c.Response.Body(), charged)
		}
		var p allowParameters
		want, err := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
		if p.read(&c.Request) != nil {
			return
		}
		if err != nil || p.request.Key != want.Get("key") || p.request.Resource != want.Get("resource") ||
			slices.ContainsFunc(p.request.Labels, func(l adaptive.Label) bool { return l.Value != want.Get(labelPrefix+l.Name) }) {
			t.Errorf("read %+v, and net/url reads %v, %v", p.request, want, err)
		}
	})
}

// No target that a router would take to be under /api/ is allowed past a rule that closes it.
func FuzzAuth(f *testing.F) {
	for _, seed := range []string{"/api/x", "//api/x?y", "/a/../%61pi/x", "/%61pi/%zz", "http://host/api/x", "/api/../healthz", "/api%2Fx", "/other", "*", "/ping/../api/x"} {
		f.Add(seed)
	}
	s := gatewaySidecar(f, closed("/api/*"))
	f.Fuzz(func(t *testing.T, target string) {
		routed, err := url.ParseRequestURI(target)
		if err != nil || strings.Trim(target, " ") != target {
			routed = new(url.URL)
		}
		isClosed := strings.HasPrefix(routed.Path, "/api/") || strings.HasPrefix(path.Clean(routed.Path), "/api/")
		requests := []string{"GET /auth HTTP/1.1\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: " + target}
		if strings.HasPrefix(target, "/") {
			requests = append(requests, "GET /auth"+target+" HTTP/1.1")
		}
		for _, request := range requests {
			c := s.route(request + "\r\nHost: test\r\n\r\n")
			if c == nil {
				continue
			}
			if status := c.Response.StatusCode(); status != http.StatusBadRequest && status != http.StatusTooManyRequests && (isClosed || status != http.StatusOK) {
				t.Errorf("%q got %d", request, status)
			}
		}
	})
}
