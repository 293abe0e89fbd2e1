package policy

import (
	"errors"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const samples = "../testdata/policies"

// withSample runs a test on fake time, which begins on Saturday 1 January 2000 at midnight, UTC.
func withSample(t *testing.T, name string, test func(*testing.T, *adaptive.Limiter)) {
	p, err := Load(filepath.Join(samples, name+".yaml"))
	check(t, err)
	synctest.Test(t, func(t *testing.T) { test(t, newLimiter(t, adaptive.WithPolicy(p))) })
}

func labelled(key, name, value string) adaptive.Request {
	return adaptive.Request{Resource: "/feed", Key: key, Labels: []adaptive.Label{{Name: name, Value: value}}}
}

func TestSampleGlobalUserVIP(t *testing.T) {
	withSample(t, "global-user-vip", func(t *testing.T, l *adaptive.Limiter) {
		user := func(i int) adaptive.Request { return labelled(strconv.Itoa(i), "tier", "basic") }
		if expect(t, l, user(0), 20, "per-user").Degrade {
			t.Error("a user past their own limit is degraded")
		}
		if d := expect(t, l, labelled("vip-1", "tier", "vip"), 100, "per-user"); !d.Degrade || d.Fallback() == nil {
			t.Error("a VIP past their own limit gets no fallback")
		}
		// The two refusals took nothing from the global rule, which has 880 left.
		for i := range 44 {
			admit(t, l, user(1+i), 20)
		}
		if expect(t, l, user(99), 0, "global").Degrade {
			t.Error("a user past the global limit is degraded")
		}
		if !expect(t, l, labelled("vip-2", "tier", "vip"), 0, "global").Degrade {
			t.Error("a VIP past the global limit is refused")
		}
	})
}

func TestSampleDestinations(t *testing.T) {
	withSample(t, "destinations", func(t *testing.T, l *adaptive.Limiter) {
		for destination, limit := range map[string]int{"reviews": 1000, "ratings": 500, "details": 5000, "stock": 5000} {
			expect(t, l, labelled("", "destination", destination), limit, "per-destination")
		}
	})
}

func TestSamplePeakHours(t *testing.T) {
	// The limiter's loop ticks through fake time, so each case has a limiter made at its own time.
	p, err := Load(filepath.Join(samples, "peak-hours.yaml"))
	check(t, err)
	for _, c := range []struct {
		utc    string
		limits map[string]int
	}{
		{"2000-01-01 10:00:00", map[string]int{"eu": 500, "us": 500, "cn": 500}}, // Saturday
		{"2000-01-01 17:59:00", map[string]int{"cn": 300}},                       // Sunday 01:59 in Shanghai
		{"2000-01-01 18:00:00", map[string]int{"cn": 500}},
		{"2000-01-03 07:30:00", map[string]int{"eu": 500}}, // Monday 08:30 in Berlin
		{"2000-01-03 15:00:00", map[string]int{"eu": 100, "us": 200, "cn": 500, "br": 500}},
		{"2000-03-27 07:30:00", map[string]int{"eu": 100}}, // 09:30, now that it is summer
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(must(time.Parse(time.DateTime, c.utc))))
			l := newLimiter(t, adaptive.WithPolicy(p))
			for region, limit := range c.limits {
				expect(t, l, labelled(c.utc, "region", region), limit, "per-region")
			}
		})
	}
}

func TestSamplePaymentsAndRecommendations(t *testing.T) {
	withSample(t, "payments-and-recommendations", func(t *testing.T, l *adaptive.Limiter) {
		d := expect(t, l, adaptive.Request{Resource: "/recommend/7"}, 200, "recommendations")
		if !d.Degrade || d.Fallback() == nil || d.Fallback().Body != "[]" {
			t.Errorf("a recommendation past the limit gets the fallback %+v", d.Fallback())
		}
		time.Sleep(time.Second)
		payment := adaptive.Request{Resource: "/pay/card", Key: "a"}
		for range 3 {
			admit(t, l, payment, 1)
			time.Sleep(time.Second)
		}
		if expect(t, l, payment, 0, "payments").Degrade {
			t.Error("a payment past its limit is degraded")
		}
		// Strict mode sheds a sudden crowd even though nothing is slow.
		for i := range 1000 {
			payment.Key = strconv.Itoa(i)
			if d, err := l.Admit(t.Context(), payment); err == nil {
				d.Done(adaptive.Success)
			} else if errors.Is(err, adaptive.ErrOverloaded) && !d.Degrade {
				admit(t, l, adaptive.Request{Resource: "/recommend/7"}, 100)
				return
			}
		}
		t.Error("none of 1,000 payments at once was refused")
	})
}

func TestSamplePlans(t *testing.T) {
	withSample(t, "plans", func(t *testing.T, l *adaptive.Limiter) {
		admit(t, l, adaptive.Request{Key: "monitoring"}, 6000)
		expect(t, l, adaptive.Request{Key: "no plan"}, 10, "per-minute")
		expect(t, l, labelled("b", "plan", "paid"), 100, "per-minute")
		free := labelled("a", "plan", "free")
		for range 9 {
			expect(t, l, free, 10, "per-minute")
			time.Sleep(70 * time.Second)
		}
		d := expect(t, l, free, 10, "per-day")
		if want := 24*time.Hour - 9*70*time.Second; d.RetryAfter != want {
			t.Errorf("the day's quota is back in %v, want %v", d.RetryAfter, want)
		}
		expect(t, l, labelled("a", "plan", "paid"), 90, "per-minute")
	})
}

func TestSampleLogin(t *testing.T) {
	withSample(t, "login", func(t *testing.T, l *adaptive.Limiter) {
		login := adaptive.Request{Resource: "/login", Key: "192.0.2.1"}
		time.Sleep(59 * time.Second)
		admit(t, l, login, 5)
		time.Sleep(2 * time.Second)
		d := expect(t, l, login, 0, "login")
		expect(t, l, adaptive.Request{Resource: "/login", Key: "192.0.2.2"}, 5, "login")
		admit(t, l, adaptive.Request{Resource: "/home", Key: login.Key}, 50)
		time.Sleep(d.RetryAfter)
		admit(t, l, login, 1)
	})
}

func TestSamplePublicAPI(t *testing.T) {
	withSample(t, "public-api", func(t *testing.T, l *adaptive.Limiter) {
		call := func(method, path, key string) adaptive.Request {
			r := from("192.0.2.1", key)
			r.Method, r.Resource = method, path
			return r
		}
		for key, quota := range map[string]int{"Bearer demo-free-7f3a": 1000, "Bearer demo-acme-c41e": 5000, "made-up": 100} {
			expect(t, l, call("GET", "/v1/notes", key), quota, "monthly")
		}
		expect(t, l, call("GET", "/v1/notes", "made-up-again"), 0, "monthly")
		expect(t, l, call("PUT", "/v1/notes/7", "demo-pro-92bd"), 10, "writes")

		login, chat := call("POST", "/login", ""), call("POST", "/v1/chat/completions", "demo-pro-92bd")
		for range 20 {
			d := must(l.Admit(t.Context(), login))
			d.SetStatus(http.StatusFound)
			d.Done(adaptive.Success)
		}
		expect(t, l, login, 5, "failed-logins")
		login.Address = netip.MustParseAddr("172.20.0.1")
		admit(t, l, login, 20)

		d := must(l.Admit(t.Context(), chat))
		check(t, d.SettleTokens(15_000))
		d.Done(adaptive.Success)
		if wait := expect(t, l, chat, 0, "tokens").RetryAfter; wait.Round(time.Second) != 30*time.Second {
			t.Errorf("a debt of half a minute's tokens lasts %v", wait)
		}
	})
}

func TestTheGuideToPlansQuotesItsSample(t *testing.T) {
	guide := string(must(os.ReadFile("../docs/plans.md")))
	for _, name := range []string{"public-api.yaml", "public-api-keys.csv"} {
		text := string(must(os.ReadFile(filepath.Join(samples, name))))
		if _, body, _ := strings.Cut(text, "\n"); !strings.Contains(guide, body) {
			t.Errorf("the guide differs from %s", name)
		}
	}
}
