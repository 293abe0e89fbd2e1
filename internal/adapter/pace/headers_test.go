package pace

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func headerOf(lines string) http.Header {
	header := http.Header{}
	for line := range strings.SplitSeq(lines, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	return header
}

// A bubble's clock starts at the Unix time 946684800.
var quotaCases = map[string]Quota{
	`RateLimit: "api";r=7;t=3`: {7, 3 * time.Second, 0},
	`RateLimit: "api";a=7;w=3`: {7, 3 * time.Second, 0},
	"RateLimit: \"day\";r=90;t=200, \"s\";r=7;t=1\nRateLimit-Policy: \"day\";q=99;w=86400, \"s\";q=10;w=1": {7, time.Second, 10},
	"RateLimit: \"s\";r=0;t=1\nRateLimit: \"m\";r=0;t=40":                                                  {0, 40 * time.Second, 0},
	"RateLimit: \"c\";r=0;t=1\nRateLimit-Policy: \"c\";q=5;qu=\"concurrent-requests\"":                     {},
	"RateLimit: limit=100, remaining=50, reset=5":                                                          {50, 5 * time.Second, 100},
	"RateLimit-Remaining: 7\nRateLimit-Reset: 3\nRateLimit-Limit: 10, 10;w=1":                              {7, 3 * time.Second, 10},
	"X-RateLimit-Remaining: 7.0\nX-RateLimit-Reset: 0.5":                                                   {7, time.Second / 2, 0},
	"X-RateLimit-Remaining: 7\nX-RateLimit-Reset: 946684809":                                               {7, 9 * time.Second, 0},
	"X-Rate-Limit-Remaining: 7\nX-Rate-Limit-Reset: 946684809000":                                          {7, 9 * time.Second, 0},
	"X-RateLimit-Remaining: 7\nX-RateLimit-Reset: 946688409\nDate: Sat, 01 Jan 2000 01:00:00 GMT":          {7, 9 * time.Second, 0},
	"X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 86400":                                                   {0, LongestWait, 0},
	"X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 946684800":                                               {},
	"X-RateLimit-Remaining: -1\nX-RateLimit-Reset: 3":                                                      {},
	"X-RateLimit-Remaining: NaN\nX-RateLimit-Reset: Inf":                                                   {},
	"X-RateLimit-Remaining: 0":                                                                             {},
	`RateLimit: "api";r=0`:                                                                                 {},
}

func TestQuotaIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lines, want := range quotaCases {
			if got := QuotaIn(headerOf(lines)); got != want {
				t.Errorf("%q: got %+v, want %+v", lines, got, want)
			}
		}
	})
}

func FuzzQuotaIn(f *testing.F) {
	for lines := range quotaCases {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		if q := QuotaIn(headerOf(lines)); q.Remaining < 0 || q.Limit < 0 || q.Reset < 0 || q.Reset > LongestWait {
			t.Errorf("the quota is %+v", q)
		}
	})
}
