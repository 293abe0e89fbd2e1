package adaptiveadmin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/signals"
)

// wantSummary matches the whole summary, a finding to a line. A * stands for any text within a line.
func (r *record) wantSummary(t *testing.T, lines ...string) {
	t.Helper()
	var got []string
	for _, f := range r.findings() {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%v %s: %s. %s", f.Tone, f.Headline, f.Detail, f.More)))
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(lines, "\n")), `\*`, ".*")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.Join(got, "\n")) {
		t.Errorf("the summary is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

// onFakeTime runs a test with a Handler of its own.
func onFakeTime(t *testing.T, p adaptive.Policy, test func(*testing.T, *Handler)) {
	synctest.Test(t, func(t *testing.T) { test(t, newHandler(t, "", adaptive.WithPolicy(p))) })
}

// closed is a rule that refuses every call to the resource of its name.
func closed(name string) adaptive.Rule {
	return adaptive.Rule{Name: name, Match: adaptive.Match{Resource: []string{name}}, Limit: adaptive.Per(0, time.Second)}
}

func TestAFirstVisitShowsWhatToDoNext(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, plain *Handler) {
		h, _ := New(plain.limiter, WithAddress("127.0.0.1:7070", "decisions"), WithExample("curl 'a&b'"))
		defer h.Close()
		time.Sleep(1500 * time.Millisecond)
		wantIn(t, h.shown(), "Ready: no call has come yet.", "Send a first call curl 'a&b' 127.0.0.1:7070 decisions")
		wantIn(t, plain.shown(), "Send a first call Wrap a handler")
		if h.call(t, adaptive.Request{}, adaptive.Success); strings.Contains(h.shown(), "first call") || strings.Contains(h.shown(), "come yet") {
			t.Errorf("after a call: %s", h.shown())
		}
	})
}

func TestADeadUpstream(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		failure := &ConnectFailure{Err: errors.New("connection refused")}
		h.setup = setup{upstream: "http://shop", connectFailure: func() *ConnectFailure { return failure }}
		offer(50, 4, func(int) { _, _ = h.limiter.Refuse(adaptive.Request{}, adaptive.ErrBreakerOpen, time.Second) })
		failure.At = time.Now()
		h.view().wantSummary(t,
			"bad The upstream is down: http://shop takes no connections.",
			"warn Refusing 100% of calls: they are held back until the upstream takes connections.")
		wantIn(t, h.shown(), "connection refused", "0/s none admitted", "Breakers Route Keys Probe the upstream down")

		time.Sleep(20500 * time.Millisecond)
		h.view().wantSummary(t, "warn The upstream was down 2* s ago: *none has been made since.", "neutral Idle: *")
		failure = nil
		h.view().wantSummary(t, "neutral Idle: no calls are arriving.")
	})
}

// hang admits a call each second, which ends after a time.
func (h *Handler) hang(t *testing.T, seconds int, lasts time.Duration, outcome adaptive.Outcome) {
	offer(1, seconds, func(int) {
		d, _ := h.limiter.Admit(t.Context(), adaptive.Request{})
		time.AfterFunc(lasts, func() { d.Done(outcome) })
	})
}

func TestAFrozenServiceAtOneCallASecond(t *testing.T) {
	for clientsWait, want := range map[time.Duration][]string{
		time.Minute:             {"bad Nothing comes back: no call has been answered for 4 s, and 4 are in flight."},
		1200 * time.Millisecond: {"bad Nothing comes back: *, and 1 is in flight.", "warn 100% of admitted calls end with no outcome: *"},
		100 * time.Millisecond:  {"warn 100% of admitted calls end with no outcome: their callers may be giving up before the answer."},
	} {
		onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
			h.hang(t, 10, 10*time.Millisecond, adaptive.Success)
			h.hang(t, 4, clientsWait, adaptive.Ignored)
			h.view().wantSummary(t, want...)
			h.hang(t, 4, 10*time.Millisecond, adaptive.Success)
			h.view().wantSummary(t, "good Admitting every call: *")
		})
	}
}

func TestSlowCallsAreNotTakenForAFreeze(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		h.hang(t, 1, 20*time.Second, adaptive.Success)
		time.Sleep(10500 * time.Millisecond)
		h.view().wantSummary(t, "neutral Idle: *")
		time.Sleep(15500 * time.Millisecond)
		h.hang(t, 15, 20*time.Second, adaptive.Success)
		h.view().wantSummary(t, "good Admitting every call: *")
	})
}

func TestTheSummaryNamesWhoIsRefusedNow(t *testing.T) {
	onFakeTime(t, adaptive.Policy{Rules: []adaptive.Rule{closed("first"), closed("second")}}, func(t *testing.T, h *Handler) {
		offer(500, 4, func(i int) {
			h.call(t, adaptive.Request{Resource: "first", Key: fmt.Sprint("flood-", i%12)}, adaptive.Success)
		})
		h.view().wantSummary(t, "neutral Limiting 100% of calls: the rule “first” has no room for them.")
		time.Sleep(30 * time.Second)
		offer(1, 4, func(int) { h.call(t, adaptive.Request{Resource: "second", Key: "bob"}, adaptive.Success) })
		h.view().wantSummary(t, "neutral Limiting 100% of calls: the rule “second” has no room for them. The key most often refused is “bob”.")
		wantIn(t, h.shown(), "in the last minute first 2k second 4", "in the last minute flood-")
		time.Sleep(61500 * time.Millisecond)
		wantIn(t, h.shown(), "No rule has refused a call.", "No key has been refused.")
	})
}

func TestAResourceInObserveModeIsNotSaidToBeLimited(t *testing.T) {
	p := adaptive.Policy{
		Rules:     []adaptive.Rule{closed("new"), closed("old")},
		Resources: []adaptive.Resource{{Match: []string{"new"}, Mode: new(adaptive.Observe)}},
	}
	onFakeTime(t, p, func(t *testing.T, h *Handler) {
		offer(20, 4, func(int) { h.call(t, adaptive.Request{Resource: "new"}, adaptive.Success) })
		h.view().wantSummary(t, "neutral Only observing, but would limit 100% of calls: the rule “new” has no room for them.")
		wantIn(t, h.shown(), "Would refuse 100%", "in the last minute, observed calls too new 80")
		offer(20, 4, func(i int) {
			h.call(t, adaptive.Request{Resource: []string{"new", "new", "new", "old"}[i%4]}, adaptive.Success)
		})
		h.view().wantSummary(t, "neutral Limiting 25% of calls, and would limit 75% more but for observe mode: the rules “new” and “old” have no room for them.")
		wantIn(t, h.shown(), "Refused 25% 5/s, and would 15/s")
	})
}

func TestTheEndOfAnOverload(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		work := h.service(t, adaptive.Request{})
		offer(100, 5, work)
		offer(500, 8, work)
		h.view().wantSummary(t, "warn Shedding *% of calls: the service is overloaded*")
		offer(100, 4, work)
		for range 20 {
			h.view().wantSummary(t, "good The overload ended * s ago: every call is admitted, at *")
			offer(100, 1, work)
		}
		offer(100, 60, work)
		h.view().wantSummary(t, "good Admitting every call: there is no sign of overload at *")
	})
}

func TestTheRouteThatOverloadsIsNamed(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		workers := make(chan struct{}, 4)
		// Each second has 100 calls for the first route, and the rest for the second.
		traffic := func(perSecond, seconds int) {
			offer(perSecond, seconds, func(i int) {
				route, work := "/<b>reports/{id}", 40*time.Millisecond
				if i*100%perSecond < 100 {
					route, work = "/users/{id}", 2*time.Millisecond
				}
				if d, err := h.limiter.Admit(t.Context(), adaptive.Request{Route: route}); err == nil {
					workers <- struct{}{}
					time.Sleep(work)
					<-workers
					d.Done(adaptive.Success)
				}
			})
		}
		traffic(125, 6)
		wantIn(t, h.shown(), "Route Offered Admitted Refused Failed In flight Busy time Latency No load /users/{id} 100/s 100/s 0/s 0/s", "17% 2 ms 2 ms", "83% 40 ms 40 ms")
		traffic(400, 8)
		h.view().wantSummary(t, "warn Shedding *% of calls: the service is overloaded by “/<b>reports/{id}”; in all, *")
		wantIn(t, h.shown(), "No load /<b>reports/{id} overloads ", "name the route under resources in the policy")
	})
}

func TestOneRouteThatFailsOrHangsIsNamed(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		traffic := func(seconds int, endPayment func(i int, d adaptive.Decision)) {
			offer(20, seconds, func(i int) {
				d, _ := h.limiter.Admit(t.Context(), adaptive.Request{Route: []string{"/pay", "/home"}[i%2]})
				if time.Sleep(10 * time.Millisecond); i%2 == 0 {
					endPayment(i/2, d)
				} else {
					d.Done(adaptive.Success)
				}
			})
		}
		traffic(5, func(i int, d adaptive.Decision) {
			if i%5 == 0 {
				d.Done(adaptive.Failure)
			}
			d.Done(adaptive.Success)
		})
		h.view().wantSummary(t, "warn 10% of admitted calls fail: that is 2/s, chiefly at “/pay”.")
		traffic(5, func(int, adaptive.Decision) {})
		h.view().wantSummary(t, "bad Nothing comes back from “/pay”: *")
		wantIn(t, h.shown(), "/pay stuck 10/s")
	})
}

func TestStrictMode(t *testing.T) {
	onFakeTime(t, adaptive.Policy{Adaptive: adaptive.Tuning{Mode: new(adaptive.Strict), MinQPS: new(50.0), MaxQPS: new(50.0)}}, func(t *testing.T, h *Handler) {
		work := h.service(t, adaptive.Request{})
		offer(20, 4, work)
		h.view().wantSummary(t, "good Admitting every call: traffic is within strict mode's limit of 50/s.")
		offer(100, 6, work)
		h.view().wantSummary(t, "warn Shedding *% of calls: strict mode allows 50/s*")
		offer(20, 5, work)
		h.view().wantSummary(t, "good Shedding ended * s ago: *")
	})
}

// memoryOfCalls is a service in which each call takes 1% of the memory.
type memoryOfCalls struct{ inFlight atomic.Int64 }

func (m *memoryOfCalls) Read() signals.Reading {
	return signals.Reading{Memory: signals.Value{Value: min(1, 0.3+0.01*float64(m.inFlight.Load())), Known: true}}
}

func TestTheBrake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var memory memoryOfCalls
		h := newHandler(t, "", adaptive.WithSignals(&memory))
		work := func(int) {
			if d, err := h.limiter.Admit(t.Context(), adaptive.Request{}); err == nil {
				memory.inFlight.Add(1)
				time.Sleep(200 * time.Millisecond)
				memory.inFlight.Add(-1)
				d.Done(adaptive.Success)
			}
		}
		offer(50, 5, work)
		offer(1000, 6, work)
		h.view().wantSummary(t, "warn Shedding *% of calls: the brake is on for memory, now at *% against a maximum of 90%*")
	})
}

func TestABreakerThatIsOpenForOneKey(t *testing.T) {
	onFakeTime(t, adaptive.Policy{}, func(t *testing.T, h *Handler) {
		offer(100, 5, func(i int) {
			if i%2 == 0 {
				h.call(t, adaptive.Request{Resource: "/pay", Key: "buggy"}, adaptive.Failure)
			} else {
				h.call(t, adaptive.Request{Resource: "/pay", Key: fmt.Sprint(i % 20)}, adaptive.Success)
			}
		})
		h.view().wantSummary(t, "warn Refusing *% of calls: the calls of 1 key to “/pay” keep failing, so a breaker is open for that key alone. The key most often refused is “buggy”.")
	})
}

func TestSeveralIncidentsAtOnceAreAllTold(t *testing.T) {
	r := record{
		samples: []sample{{
			traffic:    traffic{offered: 100, admitted: 25, succeeded: 20, failed: 5, refused: byLayer{byOverload: 5, byBreaker: 10, byRule: 60}, degraded: 15},
			bottleneck: bottleneck{LoopStatus: adaptive.LoopStatus{Cause: "stalled"}},
		}},
		status: &adaptive.Status{
			Breakers: []breaker.Status{{Resource: "/pay", AllKeys: true}},
			Store:    &keytable.StoreStatus{Address: "cache:6379"},
		},
	}
	r.wantSummary(t,
		"bad Refusing 10% of calls: “/pay” keeps failing, so its breaker is open. 20% of the refused calls are sent to a fallback.",
		"warn Shedding 5% of calls: calls go in and hardly any come back.",
		"warn 20% of admitted calls fail: that is 5/s.",
		"warn Redis is out of reach at cache:6379: *",
		"neutral Limiting 60% of calls: *")

	r.samples[0] = sample{traffic: traffic{offered: 100, admitted: 100, succeeded: 100}}
	r.status.Calls.Admitted = 100
	r.wantSummary(t, "warn Redis is out of reach*", "good Admitting every call: *")
}

func TestAnAbridgedKeyCanBeLookedUp(t *testing.T) {
	p := adaptive.Policy{
		Identify: adaptive.Identify{KeyHeader: "X-Api-Key"},
		Rules:    []adaptive.Rule{{Name: "<b>each", Per: []string{"key"}, Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(2, time.Hour)}},
	}
	onFakeTime(t, p, func(t *testing.T, h *Handler) {
		lookUp := func(key string) string {
			r := localRequest(http.MethodPost, "/lookup", url.Values{"key": {key}, "resource": {"/a"}}.Encode())
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			return textOf(answer(h, r).Body.String())
		}
		offer(5, 1, func(int) { h.call(t, adaptive.Request{Key: "customer-17"}, adaptive.Success) })
		shown := h.limiter.Status().MostRefused[0].Key
		wantIn(t, h.shown(), shown, "shows as its start and a checksum")
		wantIn(t, lookUp("customer-17"), "A call would be refused:", "shows the key as "+shown, "<b>each 2/h 0 60 min")
		wantIn(t, lookUp("customer-18"), "A call would pass:", "<b>each 2/h 2")
		wantIn(t, lookUp(strings.Repeat("k", adaptive.MaxKeyBytes+1)), `"error"`, "key")
		wantIn(t, lookUp(strings.Repeat("k", maxLookupBytes)), "was not read")
	})
}
