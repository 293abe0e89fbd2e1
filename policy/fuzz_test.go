package policy

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// A file is either refused with mistakes that lie within it, or can be put in force.
func FuzzParse(f *testing.F) {
	for _, path := range must(filepath.Glob("../testdata/policies/*.yaml")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Add([]byte("x-a: &a {limit: 1/s, per: [key]}\nrules: [{<<: *a, name: a, overrides: [{when: {days: mon}, limit: 0/s}]}]"))
	f.Add([]byte(`{"resources": [{"match": "/a", "breaker": {"open_for": "1s"}, "fallback": {"body": "[]"}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Parse("p.yaml", data)
		if err == nil {
			check(t, newLimiter(t).SetPolicy(p))
			return
		}
		found, _ := errors.AsType[Mistakes](err)
		if len(found) == 0 {
			t.Fatalf("the error has no mistakes: %v", err)
		}
		lines := bytes.Count(data, []byte("\n")) + bytes.Count(data, []byte("\r")) + 1
		for _, m := range found {
			if m.Line < 1 || m.Line > lines || m.Column < 1 || m.Cause == "" || strings.ContainsAny(m.Error(), "\n\r\x1b") {
				t.Errorf("in %d lines, the mistake is %q", lines, m.Error())
			}
		}
	})
}

// A limit reads the same when it is spelled out again, and is validated without a panic.
func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"100/s", "0.5/s", "1,000 per 10 min", "10k/h", "100 rps", "5", "unlimited", "1e400/s", "5/1h30m", "1/0s", "-1/d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, bad := parseLimit(text)
		p := adaptive.Policy{Rules: []adaptive.Rule{{Name: "r", Limit: limit}}}
		if bad != nil || p.Validate() != nil {
			return
		}
		if again, bad := parseLimit(limit.String()); bad != nil || again != limit {
			t.Errorf("%q is %v, which reads as %v, %v", text, limit, again, bad)
		}
		check(t, newLimiter(t).SetPolicy(p))
	})
}

// A time is never negative, and agrees with package time wherever both read it.
func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"500ms", "1m30s", "2 hours", "1.5d", "0", "1w", "9999999999h", "1,000s", "-1s", "1µs"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, bad := parseDuration(text)
		if bad != nil {
			return
		}
		// The two round each term apart.
		if want, err := time.ParseDuration(text); got < 0 || err == nil && math.Abs(float64(got-want)) > float64(len(text))+1e-12*float64(want) {
			t.Errorf("%q is %v, and to package time %v", text, got, want)
		}
	})
}

// Each part of a schedule is valid once read, and reads the same in its plainest spelling.
func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"mon-fri", "Sat, Sun", "fri to mon", "09:00-17:00", "9am-5.30pm", "18:00-24:00", "UTC+8", "-03:30", "europe/berlin"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var s adaptive.Schedule
		if days, bad := parseDays(text); bad == nil {
			s.Days = days.list()
			if again, _ := parseDays(strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Days), "[]"), " ", ",")); again != days || days == 0 {
				t.Errorf("%q is %v, and then %v", text, s.Days, again.list())
			}
		}
		if span, bad := parseHours(text); bad == nil {
			s.From, s.To = span[0], span[1]
			spell := func(d time.Duration) string { return time.Time{}.Add(d).Format(time.TimeOnly) }
			if again, _ := parseHours(spell(s.From) + "-" + spell(s.To)); again != span {
				t.Errorf("%q is %v, and then %v", text, span, again)
			}
		}
		if zone, bad := parseZone(text); bad == nil {
			s.Zone = zone
			again, bad := parseZone(zone.String())
			if at := time.Unix(2e9, 0); bad != nil || at.In(again).Format(time.RFC3339) != at.In(zone).Format(time.RFC3339) {
				t.Errorf("%q is %v, and then %v", text, zone, again)
			}
		}
		limit := adaptive.Per(1, time.Second)
		check(t, adaptive.Policy{Rules: []adaptive.Rule{{Name: "r", Limit: limit, Overrides: []adaptive.Override{{When: &s, Limit: limit}}}}}.Validate())
	})
}
