package policy

import (
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func TestAMonthBeginsAtMidnightInItsZoneAndOutlastsARestart(t *testing.T) {
	p, state := parsed(t, `rules: [{name: r, per: [key], limit: 3/month, zone: Asia/Shanghai}]`), filepath.Join(t.TempDir(), "state")
	synctest.Test(t, func(t *testing.T) {
		start := func() *adaptive.Limiter { return newLimiter(t, adaptive.WithPolicy(p), adaptive.WithStateFile(state)) }
		ada, l := adaptive.Request{Key: "ada"}, start()
		admit(t, l, ada, 2)
		l.Close()
		time.Sleep(31*day - 9*time.Hour) // longer than the mean month
		l = start()
		if d := expect(t, l, ada, 1, "r"); d.RetryAfter != time.Hour {
			t.Errorf("January ends in %v", d.RetryAfter)
		}
		l.Close()
		time.Sleep(time.Hour)
		d := expect(t, start(), ada, 3, "r")
		if q, _ := d.Quota(); d.RetryAfter != 29*day || q.Period != 29*day {
			t.Errorf("February 2000 ends in %v, and the quota is %+v", d.RetryAfter, q)
		}
	})
}

func TestAnOverrideBeginsAndExpires(t *testing.T) {
	withPolicy(t, `
rules:
  - name: r
    limit: 1/month
    overrides: [{when: {from: 2000-01-01 02:10, until: 2000-01-01 02:30}, limit: 3/month}]
    zone: UTC+2`, func(t *testing.T, l *adaptive.Limiter) {
		d := expect(t, l, adaptive.Request{}, 1, "r")
		if d.RetryAfter != 10*time.Minute {
			t.Errorf("the raise comes in %v", d.RetryAfter)
		}
		time.Sleep(30*time.Minute - time.Second)
		admit(t, l, adaptive.Request{}, 1)
		time.Sleep(time.Second)
		if d := expect(t, l, adaptive.Request{}, 0, "r"); d.RetryAfter != 31*day-150*time.Minute {
			t.Errorf("after the raise the wait is %v", d.RetryAfter)
		}
	})
}

func TestSpellingsOfADate(t *testing.T) {
	want := time.Date(2027, 2, 1, 0, 0, 0, 0, time.FixedZone("", 3600))
	for _, text := range []string{"2027-02-01", "2027/2/1", "2027-02-01 00:00", "2027-02-01T00:00:00", "2027-01-31t23:00:00Z", "2027-02-01 07:00 +08:00"} {
		if m, f := parseMoment(text); f != nil || !m.in(want.Location()).Equal(want) {
			t.Errorf("%s: %v", text, f)
		}
	}
}

// refusesFields checks the mistake in a rule that has each set of fields.
func refusesFields(t *testing.T, causes map[string]string) {
	t.Helper()
	for fields, want := range causes {
		if found := mistakesIn(t, "rules: [{name: r, "+fields+"}]"); len(found) != 1 || !strings.Contains(found.Error(), want) {
			t.Errorf("%s: got %v, want one mistake with %q", fields, found, want)
		}
	}
}

func TestMistakesInTheFieldsOfAPlan(t *testing.T) {
	refusesFields(t, map[string]string{
		"limit: 1/s, match: {address: 10.0.0.0/33}":                                          `"10.0.0.0/33" is not an address`,
		"limit: 1/s, match: {method: PSOT}":                                                  `"PSOT" is not a method`,
		"limit: 1/day, zone: Mars/Base":                                                      `"Mars/Base" is not a known`,
		"limit: 1/s, zone: UTC":                                                              "zone has no effect",
		"limit: 1/month, burst: 5":                                                           "months differ in length",
		"limit: 1.5/month":                                                                   "not a whole number",
		"limit: 1/s, refund: [2xx, 600]":                                                     `refund cannot be "600"`,
		"limit: 1, algorithm: concurrency, refund: 2xx":                                      "refund has no effect",
		"limit: 1/s, counts: token":                                                          "did you mean tokens",
		`limit: 1/s, refusal: {headers: {X-A: "b\r\nC: d"}}`:                                 "not one line",
		"limit: 1/s, refusal: {headers: {content-length: 5}}":                                "the limiter's own",
		"limit: 1/s, refusal: {content_type: json, body: a}":                                 "use a media type",
		"limit: 1/0months":                                                                   "period is 0s",
		"limit: 1/s, overrides: [{when: {until: 01/02/2027}, limit: 2/s}]":                   `"01/02/2027" is not a date`,
		"limit: 1/s, overrides: [{when: {until: 2027-02-30}, limit: 2/s}]":                   "is not a date",
		"limit: 1/s, overrides: [{when: {from: 2027-02-01, until: 2027-02-01}, limit: 2/s}]": "until is not after from",
	})
}
