package adaptive_test

import (
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/adaptived/adaptived/adaptive"
)

func blockedDuring(t *testing.T, zone string, from, to time.Duration, days ...time.Weekday) adaptive.Option {
	location, err := time.LoadLocation(zone)
	is(t, err, nil)
	when := &adaptive.Schedule{Days: days, From: from, To: to, Zone: location}
	return withRules(adaptive.Rule{Name: "r", Limit: hourly(1000), Overrides: []adaptive.Override{{When: when, Limit: hourly(0)}}})
}

// Fake time begins on Saturday 1 January 2000. New York's clocks went forward at
// 07:00 UTC on 2 April, and back at 06:00 UTC on 29 October.
func TestASchedulesSpanAndWhenItEnds(t *testing.T) {
	const h = time.Hour
	for _, c := range []struct {
		name, zone string
		from, to   time.Duration
		days       []time.Weekday
		at         string
		endsIn     time.Duration
	}{
		{"before", "UTC", 9 * h, 17 * h, nil, "01-01 08:59", 0},
		{"at the start", "UTC", 9 * h, 17 * h, nil, "01-01 09:00", 8 * h},
		{"at the end", "UTC", 9 * h, 17 * h, nil, "01-01 17:00", 0},
		{"until 24:00", "UTC", 23 * h, 24 * h, nil, "01-01 23:00", h},
		{"whole days", "UTC", 0, 0, []time.Weekday{time.Saturday, time.Sunday}, "01-01 01:00", 47 * h},
		{"the morning of its first day", "Asia/Shanghai", 22 * h, 6 * h, []time.Weekday{time.Sunday}, "01-01 17:00", 0},
		{"the morning after", "Asia/Shanghai", 22 * h, 6 * h, []time.Weekday{time.Sunday}, "01-02 17:00", 5 * h},
		{"a short night", "America/New_York", 22 * h, 6 * h, nil, "04-02 03:00", 7 * h},
		{"a long night", "America/New_York", 22 * h, 6 * h, nil, "10-29 02:00", 9 * h},
		{"an end that is skipped", "America/New_York", h, 150 * time.Minute, nil, "04-02 06:00", h},
		{"an hour that comes twice", "America/New_York", h, 2 * h, nil, "10-29 05:00", 2 * h},
	} {
		bubble(t, c.name, func(t *testing.T) {
			at, err := time.Parse("2006-01-02 15:04", "2000-"+c.at)
			is(t, err, nil)
			time.Sleep(time.Until(at))
			l := newLimiter(t, blockedDuring(t, c.zone, c.from, c.to, c.days...))
			l.Close() // or its loop would tick through the hours
			d, _ := call(l, search(), adaptive.Success)
			equal(t, "RetryAfter", d.RetryAfter, c.endsIn)
			time.Sleep(c.endsIn)
			equal(t, "passes then", passes(l, search(), 1), 1)
		})
	}
}

func TestRetryAfterAllowsForAStricterLimitAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peak := adaptive.Override{When: &adaptive.Schedule{From: 30 * time.Minute, To: 5 * time.Hour}, Limit: hourly(2)}
		l := newLimiter(t, withRules(adaptive.Rule{Name: "r", Limit: hourly(100), Overrides: []adaptive.Override{peak}}))
		l.Close()
		equal(t, "passes", passes(l, search(), 200), 100)
		time.Sleep(refusal(t, l, search()).RetryAfter - time.Millisecond)
		refusal(t, l, search())
		time.Sleep(time.Millisecond)
		equal(t, "passes at RetryAfter", passes(l, search(), 1), 1)
	})
}

func TestRetryAfterAllowsForAnotherRulesSchedule(t *testing.T) {
	for name, byDay := range map[string]adaptive.Limit{"limited by day": hourly(1000), "unlimited by day": adaptive.Unlimited()} {
		bubble(t, name, func(t *testing.T) {
			night := adaptive.Override{When: &adaptive.Schedule{From: 22 * time.Hour, To: 6 * time.Hour}, Limit: hourly(0)}
			time.Sleep(12 * time.Hour)
			l := newLimiter(t, withRules(
				adaptive.Rule{Name: "daily", Algorithm: adaptive.FixedWindow, Limit: adaptive.Per(2, 24*time.Hour)},
				adaptive.Rule{Name: "closed", Limit: byDay, Overrides: []adaptive.Override{night}},
			))
			l.Close()
			equal(t, "passes", passes(l, search(), 5), 2)
			equal(t, "RetryAfter", refusal(t, l, search()).RetryAfter, 18*time.Hour)
			equal(t, "explained", explain(t, l, search()).RetryAfterMillis, (18 * time.Hour).Milliseconds())
			time.Sleep(18 * time.Hour)
			equal(t, "passes at RetryAfter", passes(l, search(), 1), 1)
		})
	}
}

func TestRetryAfterAllowsForASmallerFasterBucketAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		night := adaptive.Override{When: &adaptive.Schedule{To: 6 * time.Hour}, Limit: hourly(60), Burst: 60}
		time.Sleep(6*time.Hour - 30*time.Second)
		l := newLimiter(t, withRules(
			adaptive.Rule{Name: "minute", Limit: adaptive.Per(50, time.Minute)},
			adaptive.Rule{Name: "bucket", Limit: hourly(600), Burst: 10, Overrides: []adaptive.Override{night}},
		))
		l.Close()
		equal(t, "passes", passes(l, search(), 60), 50)
		wait := refusal(t, l, search()).RetryAfter
		between(t, "RetryAfter", wait, time.Minute, 41*time.Minute+time.Second)
		time.Sleep(wait)
		equal(t, "passes at RetryAfter", passes(l, search(), 1), 1)
	})
}

func TestRetryAfterIsWhenTwoSchedulesAreBothOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opens := func(name string, from, to time.Duration, days ...time.Weekday) adaptive.Rule {
			when := &adaptive.Schedule{Days: days, From: from, To: to}
			return adaptive.Rule{Name: name, Limit: hourly(0), Overrides: []adaptive.Override{{When: when, Limit: hourly(9)}}}
		}
		l := newLimiter(t, withRules(opens("early", time.Hour, 2*time.Hour), opens("sunday", 0, 0, time.Sunday)))
		equal(t, "RetryAfter on Saturday", refusal(t, l, search()).RetryAfter, 25*time.Hour)
	})
}
