package adaptivehttp_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
)

func TestDefaultResource(t *testing.T) {
	long := "/" + strings.Repeat("a", 100_000)
	for path, want := range map[string]string{
		"":                                 "/",
		"*":                                "/*",
		"/search":                          "/search",
		"/search/":                         "/search",
		"//a/./b/../search":                "/a/search",
		"/../../search":                    "/search",
		long:                               long[:adaptive.MaxResourceBytes],
		long + "/../search":                "/search",
		strings.Repeat("/", 9000) + "late": "/late",
	} {
		if got := adaptivehttp.DefaultRequest(&http.Request{URL: &url.URL{Path: path}}).Resource; got != want {
			t.Errorf("the resource of %.40q is %.40q, want %.40q", path, got, want)
		}
	}
}

func TestDefaultKey(t *testing.T) {
	long := strings.Repeat("s", 2000)
	for remote, want := range map[string]string{
		"192.0.2.7:4711":            "192.0.2.7",
		"192.0.2.7":                 "192.0.2.7",
		"[::ffff:192.0.2.7]:4711":   "192.0.2.7",
		"[2001:db8:1:2:3:4:5:6]:80": "2001:db8:1:2::/64",
		"[2001:db8:1:2::9]:81":      "2001:db8:1:2::/64",
		"[2001:db8:1:3::9]:81":      "2001:db8:1:3::/64",
		"2001:db8:1:2::9":           "2001:db8:1:2::/64",
		"[fe80::1%eth0]:80":         "fe80::/64",
		"::1":                       "::/64",
		"@":                         "@",
		"":                          "@",
		long:                        "@",
	} {
		r := &http.Request{URL: new(url.URL), RemoteAddr: remote, Header: http.Header{"X-Forwarded-For": {"203.0.113.7"}}}
		if got := adaptivehttp.DefaultRequest(r).Key; got != want {
			t.Errorf("the key of %.40q is %.40q, want %.40q", remote, got, want)
		}
	}
}

func TestOnlyRealProbesAreExempt(t *testing.T) {
	for request, exempt := range map[string]bool{
		"GET /healthz":             true,
		"HEAD /livez":              true,
		"OPTIONS /readyz":          true,
		"GET /readyz?verbose":      true,
		"POST /healthz":            false,
		"GET /healthz/":            false,
		"GET /healthz/work":        false,
		"GET /healthz;work":        false,
		"GET //healthz":            false,
		"GET /Healthz":             false,
		"GET /%68ealthz":           false,
		"GET /work/../healthz":     false,
		"GET /work/%2e%2e/healthz": false,
		"GET /work?/healthz":       false,
	} {
		t.Run(request, func(t *testing.T) {
			l := newLimiter(t)
			method, target, _ := strings.Cut(request, " ")
			if w := record(adaptivehttp.Handler(l, answering(http.StatusTeapot)), method, target); w.Code != http.StatusTeapot {
				t.Errorf("status is %d", w.Code)
			}
			if exempt {
				wantCalls(t, l, adaptive.Calls{})
			} else {
				wantCalls(t, l, oneSuccess)
			}
		})
	}
}
