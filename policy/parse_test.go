package policy

import (
	_ "embed"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/degrade"
)

//go:embed testdata/released.yaml
var everyField string

func TestEveryReleasedFieldLoadsHoweverTheFileIsSaved(t *testing.T) {
	want := adaptive.Policy{
		Adaptive: adaptive.Tuning{Mode: new(adaptive.Strict), Alpha: new(0.7), Beta: new(1.3), MinQPS: new(5.0), MaxQPS: new(900.0)},
		Identify: adaptive.Identify{
			TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("192.0.2.7/32"), netip.MustParsePrefix("fd00::1/128")},
			KeyHeader:      "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"region": "X-Region"},
		},
		Rules: []adaptive.Rule{{
			Name: "每个用户",
			Match: adaptive.Match{
				Resource: []string{"/api/*"}, Key: []string{"a", "b"}, Priority: []adaptive.Priority{adaptive.Low},
				Labels: map[string][]string{"plan": {"free", "trial"}},
			},
			Per: []string{"key", "labels.region"}, Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(100, time.Second), Burst: 200,
			OnLimit: adaptive.Wait, MaxWait: 250 * time.Millisecond, Shared: true, OnOutage: adaptive.RefuseAll,
			Overrides: []adaptive.Override{
				{Match: adaptive.Match{Key: []string{"partner-1", "partner-2"}}, Limit: adaptive.Unlimited()},
				{Match: adaptive.Match{Labels: map[string][]string{"region": {"eu"}}}, Limit: adaptive.Per(50, time.Second), Burst: 7, OnLimit: new(adaptive.Degrade)},
				{Limit: adaptive.Per(500, time.Second), When: &adaptive.Schedule{
					Days: []time.Weekday{time.Sunday, time.Saturday}, From: 22 * time.Hour, To: 6 * time.Hour, Zone: must(time.LoadLocation("Asia/Shanghai")),
				}},
			},
		}},
		Resources: []adaptive.Resource{{
			Match: []string{"/recommend*"}, Isolate: true, Mode: new(adaptive.Lenient), Priority: adaptive.Low,
			Breaker:  breaker.Settings{FailureRatio: 0.4, MinRequests: 30, Window: 9 * time.Second, OpenFor: 6 * time.Second, ProbeTimeout: 2 * time.Second},
			Fallback: &degrade.Response{Status: 203, ContentType: "application/json", Body: "[]\n"},
		}, {Match: []string{"/ping", "/pong"}, Exempt: true, NoBreaker: true}},
	}
	crlf := strings.ReplaceAll(everyField, "\n", "\r\n")
	for name, text := range map[string]string{
		"plain": everyField, "CRLF": crlf, "CR": strings.ReplaceAll(everyField, "\n", "\r"), "BOM": "\ufeff" + crlf,
		"UTF-16LE":         must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"UTF-16BE":         must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(everyField)),
		"document markers": "---\n" + everyField + "---\n",
		"respelt": strings.NewReplacer("on_limit: wait", "On-Limit: WAIT", "token_bucket", "Token–Bucket", "max_wait: 250ms", "maxWait: 0.25 s",
			"shared: true", "Shared: Yes", "[key, labels.", "[Key, label.", "0.4", "40%", "0.7,", `"0,7",`, "/api/*", "/api/*\u00a0",
			"100/s", "100\u00a0/\u00a0Sec", "[sat, sun]", "Saturday – Sun", "Asia/Shanghai", "asia/shanghai").Replace(everyField),
	} {
		if got := parsed(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
}

func TestTextStaysAsTyped(t *testing.T) {
	r := parsed(t, `rules: [{name: 007, limit: 1/s, match: {key: [007, 1e3, no, 1.10, 0x1F, 2024-01-01, "null", "~", "", " a "], labels: {no: 010, On-Call: true}}}]`).Rules[0]
	keys := []string{"007", "1e3", "no", "1.10", "0x1F", "2024-01-01", "null", "~", "", " a "}
	if r.Name != "007" || !slices.Equal(r.Match.Key, keys) || fmt.Sprint(r.Match.Labels) != "map[On-Call:[true] no:[010]]" {
		t.Errorf("got %+v", r)
	}
}

func TestAccentsFitInEitherForm(t *testing.T) {
	const apart, composed = "cafe\u0301", "caf\u00e9"
	r := parsed(t, fmt.Sprintf("rules: [{name: %s, limit: 1/s, per: labels.%[1]s, match: {labels: {%[1]s: %[1]s}}}]", apart)).Rules[0]
	if r.Name != composed || r.Per[0] != "labels."+composed || !slices.Equal(r.Match.Labels[composed], []string{apart, composed}) {
		t.Errorf("got %+q %+q %+q", r.Name, r.Per, r.Match.Labels)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	got := parsed(t, `
x-keys: &keys [a, b]
x-base: &base {per: key, limit: 1/s, burst: 2}
x-more: &more {<<: *base, burst: 3, match: {key: *keys}}
rules:
  - {name: own, Limit: 9/s, <<: *more}
  - {<<: [*base, *more], name: first}`)
	want := parsed(t, `rules:
  - {name: own, per: key, limit: 9/s, burst: 3, match: {key: [a, b]}}
  - {name: first, per: key, limit: 1/s, burst: 2, match: {key: [a, b]}}`)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAPolicyMayHaveNoRules(t *testing.T) {
	for _, text := range []string{"rules: []", "{}", `{"rules":[],"resources":[]}`} {
		if got := parsed(t, text); !reflect.DeepEqual(got, adaptive.Policy{}) {
			t.Errorf("%s gives %+v", text, got)
		}
	}
}

// spellings checks that each text, of those between bars, gives the value that
// it is listed under. A value that begins with ! is words from the mistake.
func spellings[T any](t *testing.T, parse func(string) (T, *textError), cases map[string]string) {
	t.Helper()
	for want, texts := range cases {
		for text := range strings.SplitSeq(texts, "|") {
			got, f := parse(text)
			if words, bad := strings.CutPrefix(want, "!"); bad && (f == nil || !strings.Contains(f.cause+"; "+f.fix, words)) ||
				!bad && (f != nil || fmt.Sprint(got) != want) {
				t.Errorf("%q gives %v, %+v; want %s", text, got, f, want)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	spellings(t, parseLimit, map[string]string{
		"5/m":       "5/m|5 / min|5/Minute|5 per minute|5 Per Min|5 a minute|5 requests per minute|5r/m|5 rpm|5/60s|5/1m|５／ｍ|05/m|5.0/m|5 every 60 seconds",
		"10000/day": "10000/day|10,000/day|10_000/d|10 000/DAY|10\u202f000/24h|10'000/day|10k/day|1e4/day",
		"100000/h":  "1,00,000/h|100K/H|100000 an hour",
		"0.5/s":     "0.5/s|.5/S|0.500/s|0.5 qps", "1.125/s": "1.125/s", "1100/s": "1.1k/s", "0/s": "0/s",
		"1000/10m": "1000/10m|1000 per 10 minutes", "1/90m": "1/1h30m|1/1.5h|1 per 1 hour 30 min", "3/7day": "3/week", "2/100ms": "2/100ms",
		"unlimited": "unlimited|Unlimited", "12": "12", "1000": "1,000",

		"!minute or a month": "5/M|5/2M", "5/month": "5/month|5 per Month|5/mo|5 a month", "5/12months": "5/year|5/12 months", "!30d": "5/1.5months", "!as in 1.5": "1,5/s|0,500/s|1,0000/s",
		"!write 10000 or 10": "10.000/day", "!write 1500 or 1.5": "1.500/s", "!no unit": "5/60", "!did you mean minute": "5/minuet",
		"!not a limit": "fast|/s|5s|1.5|NaN/s|inf|none|", "!length of time": "5/|5/s/s|5/h m", "!negative": "5/-1s",
		"!too large": "1e999/s", "!too long": "1/999999999d", "!not a number": "0x10/s|1.000.000/s|1__0/s",
	})
}

func TestDurations(t *testing.T) {
	spellings(t, parseDuration, map[string]string{
		"24h0m0s": "1d|1 day|24H", "1m30s": "1m30s|90 seconds|1.5m", "500ms": "500ms|0.5s|500 MS", "5µs": "5us|5µs", "0s": "0|0s",
		"!no unit": "5|0.5", "!negative": "-1s", "!length of time": "s||1m30|1:30", "!month": "1M", "!as in 1.5": "1,5s",
	})
}

func TestDays(t *testing.T) {
	list := func(text string) ([]time.Weekday, *textError) {
		days, f := parseDays(text)
		return days.list(), f
	}
	spellings(t, list, map[string]string{
		"[Monday]": "mon|Mon|MONDAY|mo|Mon.", "[Tuesday Wednesday Thursday]": "tue-thu|Tues – Thurs|tuesday to thursday|tue, wed,thu",
		"[Sunday Monday Friday Saturday]": "fri-mon",
		"!did you mean wednesday":         "wedmesday", "!country": "weekend|weekdays", "!not a day": "1|t||mon-|mon-wed-fri",
	})
}

func TestHours(t *testing.T) {
	spellings(t, parseHours, map[string]string{
		"[9h0m0s 17h0m0s]": "09:00-17:00|9:00-17:00|9:00 – 17:00|9.00—17.00|9am-5pm|9:00 AM to 5:00 PM|09:00:00~17:00:00",
		"[18h0m0s 0s]":     "18:00-24:00|18:00-00:00|6pm-12am", "[12h30m0s 6h0m0s]": "12:30pm-6am", "[0s 0s]": "00:00-24:00",
		"!no minutes": "9-5", "!one end": "1:00-5:00pm", "!end of the day": "24:00-06:00|09:00-24:01|9:00-25:00",
		"!not a time": "09:60-10:00|noon-13:00", "!one range": "09:00|9:00-12:00, 13:00-17:00", "!past 12": "13pm-14pm",
	})
}

func TestZones(t *testing.T) {
	summerOffset := func(text string) (string, *textError) {
		zone, f := parseZone(text)
		if f != nil {
			return "", f
		}
		return time.Date(2026, time.July, 1, 0, 0, 0, 0, zone).Format("-07:00"), nil
	}
	spellings(t, summerOffset, map[string]string{
		"+00:00": "UTC|utc|GMT|Etc/UTC", "-04:00": "America/New_York|america/new york|US/Eastern|America/Port-au-Prince|UTC-4|-0400",
		"+05:30": "Asia/Kolkata|+05:30|GMT+5:30", "-00:30": "-00:30",
		"!machine": "Local", "!abbreviation": "EST|CET|IST", "!reversed": "Etc/GMT+8", "!Area/City": "Berlin|Europe/Berln|localtime|../etc/passwd||UTC+15",
	})
}

func TestAnEmptyListOfProxiesDiffersFromNone(t *testing.T) {
	for text, listed := range map[string]bool{"identify: {trusted_proxies: []}": true, "identify: {key: {header: X-Key}}": false} {
		p, err := Parse("policy.yaml", []byte(text))
		if err != nil || (p.Identify.TrustedProxies != nil) != listed {
			t.Errorf("%s gives %#v, %v", text, p.Identify.TrustedProxies, err)
		}
	}
}
