package sidecar

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
)

func TestParametersBecomeTheRequest(t *testing.T) {
	var c fasthttp.RequestCtx
	var p allowParameters
	c.Request.SetRequestURI("/allow?resource=%2Fa+b&key=100%25&cost=3&priority=HIGH&label.region=eu&label.plan=&lease=1&lease_ttl=90s")
	want := adaptive.Request{Resource: "/a b", Key: "100%", Cost: 3, Priority: adaptive.High,
		Labels: []adaptive.Label{{Name: "region", Value: "eu"}, {Name: "plan"}}}
	if err := p.read(&c.Request); err != nil || !reflect.DeepEqual(p.request, want) || !p.lease || p.ttl != 90*time.Second {
		t.Errorf("read %+v, %v", p, err)
	}
	c.Request.SetRequestURI("/allow")
	if err := p.read(&c.Request); err != nil || !reflect.DeepEqual(p, allowParameters{request: adaptive.Request{Labels: []adaptive.Label{}}}) {
		t.Errorf("the next call inherited %+v, %v", p, err)
	}
}

func labels(count int) (query string) {
	for i := range count {
		query += fmt.Sprintf("&label.n%d=v", i)
	}
	return query
}

func TestBadInputIsNamedAndChargesNothing(t *testing.T) {
	s, tooLong := newSidecar(t, 10), strings.Repeat("x", 1025)
	for query, want := range map[string]string{
		"user=1":                                `"user" is unknown`,
		"Key=1":                                 `"Key" is unknown`,
		"=1":                                    `"" is unknown`,
		"label.=1":                              `"label." is unknown`,
		"%22%0A%FF=1":                           `"\"\n\xff" is unknown`,
		"key=a&key=a":                           `"key" is given more than once`,
		"label.a=1&label.a=2":                   `"label.a" is given more than once`,
		"resource=a&key=100%":                   `"key" has a %`,
		"key=%4":                                `"key" has a %`,
		"key=%zz&cost=1":                        `"key" has a %`,
		"cost=-1":                               `cost is "-1"`,
		"cost=1.5":                              `cost is "1.5"`,
		"cost=NaN":                              `cost is "NaN"`,
		"cost=":                                 `cost is ""`,
		"cost=1000000001":                       `cost is "1000000001"`,
		"cost=18446744073709551617":             `cost is "18446744073709551617"`,
		"priority=urgent":                       `priority "urgent"`,
		"lease":                                 `lease is ""`,
		"lease=yes":                             `lease is "yes"`,
		"lease_ttl=5s":                          "lease_ttl needs lease=true",
		"lease=true&lease_ttl=30":               `lease_ttl is "30"`,
		"lease=true&lease_ttl=0s":               `lease_ttl is "0s"`,
		"lease=true&lease_ttl=-1s":              `lease_ttl is "-1s"`,
		"lease=true&lease_ttl=61m":              "to 1h",
		"lease=true&key=" + tooLong:             "key is 1025 bytes",
		"label.a=" + tooLong:                    "label.a is 1025 bytes",
		"label." + tooLong + "=1":               "the name of label.xxx",
		"resource=" + strings.Repeat("x", 8193): "resource is 8193 bytes",
		labels(33):                              "label.n32 is one label too many",
	} {
		if got := s.post("/allow?"+query).want(t, http.StatusBadRequest, "").field("error"); !strings.Contains(got, want) {
			t.Errorf("%.40s: the error is %q, want %q in it", query, got, want)
		}
	}
	s.wantCalls(t, adaptive.Calls{})
	s.wantHeld(t, 0)
	s.post("/allow?cost=1000000000&lease=false&key="+tooLong[1:]+labels(32)).want(t, http.StatusOK, `{"decision":"allow"}`)
}

func TestBadDoneKeepsTheLease(t *testing.T) {
	s := newSidecar(t, 10)
	lease := "lease=" + s.lease(t, "")
	for query, want := range map[string]string{
		"outcome=success":        "lease is missing",
		"lease=&outcome=success": "lease is missing",
		lease:                    "outcome is missing",
		lease + "&outcome=ok":    `outcome is \"ok\"`,
		lease + "&outcome=success&outcome=failure": `\"outcome\" is given more than once`,
		lease + "&outcome=success&" + lease:        `\"lease\" is given more than once`,
		lease + "&outcome=success&latency=1":       `\"latency\" is unknown`,
	} {
		s.post("/done?"+query).want(t, http.StatusBadRequest, want)
	}
	s.wantHeld(t, 1)
	s.post("/done?outcome=ignored&"+lease).want(t, http.StatusNoContent, "")
	s.wantCalls(t, adaptive.Calls{Admitted: 1, Ignored: 1})
}

func TestOpenBreakerInEachMode(t *testing.T) {
	for mode, decision := range map[adaptive.Mode]string{adaptive.Adaptive: "refuse", adaptive.Strict: "refuse", adaptive.Lenient: "degrade"} {
		synctest.Test(t, func(t *testing.T) {
			s := newSidecar(t, 10, adaptive.WithMode(mode))
			s.report(s.lease(t, "resource=/pay"), "failure").want(t, http.StatusNoContent, "")
			pass(1500*time.Millisecond + time.Microsecond)
			for _, lease := range []string{"true", "false"} {
				h := s.post("/allow?resource=/pay&lease="+lease).want(t, http.StatusTooManyRequests,
					`{"decision":"`+decision+`","reason":"breaker","rule":"","retry_after_ms":88500}`).header
				if h.Get("Retry-After") != "89" || h.Get("Adaptived-Decision") != decision || h.Get("Adaptived-Reason") != "breaker" {
					t.Errorf("in %v mode the headers are %v", mode, h)
				}
			}
			s.wantHeld(t, 0)
			s.post("/allow?resource=/other").want(t, http.StatusOK, "allow")
		})
	}
}

func TestOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSidecar(t, 10, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(5), adaptive.WithMaxQPS(5))
		for range 100 {
			s.post("/allow")
		}
		r := s.post("/allow").want(t, http.StatusTooManyRequests, `{"decision":"refuse","reason":"overload"`)
		if got := r.header.Get("Retry-After"); got != "2" {
			t.Errorf("Retry-After is %q, want 2", got)
		}
	})
}

func TestRuleNameStaysText(t *testing.T) {
	var c fasthttp.RequestCtx
	newSidecar(t, 1).answerRefusal(&c, nil, &result{decision: adaptive.Decision{Rule: "a\"\r\nB: \\é"}, err: adaptive.ErrLimited})
	if got, want := string(c.Response.Body()), `{"decision":"refuse","reason":"rule","rule":"a\"\u000d\u000aB: \\é","retry_after_ms":1}`; got != want {
		t.Errorf("the body is %s, want %s", got, want)
	}
	if head := c.Response.Header.String(); strings.Contains(head, "\nB:") || !strings.Contains(head, "Adaptived-Rule: a%22%0D%0AB: %5C%C3%A9\r\n") {
		t.Errorf("the headers are %q", head)
	}
}
