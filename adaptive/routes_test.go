package adaptive_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func routeNamed(t *testing.T, l *adaptive.Limiter, name string) adaptive.RouteStatus {
	t.Helper()
	all := l.Status().Routes
	i := slices.IndexFunc(all, func(r adaptive.RouteStatus) bool { return r.Route == name })
	if i < 0 {
		t.Fatalf("%s is not among %+v", name, all)
	}
	return all[i]
}

func TestABreakerOpensOnARouteWhoseIDsAllDiffer(t *testing.T) {
	for name, id := range map[string]func(int) string{
		"numbers": strconv.Itoa,
		"names":   func(i int) string { return fmt.Sprintf("user-%c%c", 'a'+i/26, 'a'+i%26) },
	} {
		bubble(t, name, func(t *testing.T) {
			l, failed := newLimiter(t), 0
			for i := range 200 {
				key := strconv.Itoa(i % 50)
				if _, err := call(l, adaptive.Request{Resource: "/users/" + id(i), Key: key}, adaptive.Failure); err == nil {
					failed++
				}
				_, err := call(l, adaptive.Request{Resource: "/posts/" + id(i), Key: key}, adaptive.Success)
				is(t, err, nil)
			}
			between(t, "calls that failed", failed, 20, 100)
			equal(t, "the breaker", l.Status().Breakers[0].Resource, "/users/{id}")
			explained, _ := l.Explain(t.Context(), adaptive.Request{Resource: "/users/" + id(999)})
			equal(t, "the reason that Explain gives", explained.Reason, "breaker")
		})
	}
}

func TestARouterOrThePolicyNamesARoute(t *testing.T) {
	l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{
		Rules:     []adaptive.Rule{{Name: "login", Match: adaptive.Match{Resource: []string{"/api/login"}}, Limit: adaptive.Per(9, time.Hour)}},
		Resources: []adaptive.Resource{{Match: []string{"/files/*"}}},
	}))
	for want, r := range map[string]adaptive.Request{
		"/files/*":       {Resource: "/files/a/b"},
		"/files/{name}":  {Resource: "/files/a", Route: "/files/{name}"},
		"/api/login":     {Resource: "/api/login"},
		"recommendation": {Resource: "recommendation"},
	} {
		_, err := call(l, r, adaptive.Success)
		is(t, err, nil)
		equal(t, want, routeNamed(t, l, want).Totals.Admitted, 1)
	}
}

func TestASecretInAPathIsShownNowhere(t *testing.T) {
	var log logbook
	l := newLimiter(t, log.option(), adaptive.WithMode(adaptive.Strict))
	for range 100 {
		_, _ = call(l, adaptive.Request{Resource: "/reset/sesame", Key: "ann"}, adaptive.Failure)
		_, _ = call(l, adaptive.Request{Resource: "/open-Sesame", Key: "ann"}, adaptive.Failure)
	}
	l.Close()
	if shown := strings.ToLower(fmt.Sprint(l.Status(), log.lines)); strings.Contains(shown, "sesame") || !strings.Contains(shown, "{word-") {
		t.Errorf("the status and the log are %s", shown)
	}
}

// stream is steady traffic to one route, whose calls need a worker of a pool if it has one.
type stream struct {
	path      string
	perSecond int
	work      time.Duration
	workers   chan struct{}
	failing   bool
}

func play(t *testing.T, l *adaptive.Limiter, lasting time.Duration, streams ...stream) {
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for _, s := range streams {
		calls.Go(func() {
			for i := range int(lasting.Seconds()) * s.perSecond {
				calls.Go(func() { s.call(t, l, i) })
				time.Sleep(time.Second / time.Duration(s.perSecond))
			}
		})
	}
	time.Sleep(lasting)
}

func (s stream) call(t *testing.T, l *adaptive.Limiter, i int) {
	d, err := l.Admit(t.Context(), adaptive.Request{Resource: s.path + strconv.Itoa(i), Key: strconv.Itoa(i % 200)})
	if err != nil {
		return
	}
	if s.workers != nil {
		s.workers <- struct{}{}
		defer func() { <-s.workers }()
	}
	if time.Sleep(s.work); s.failing && i%10 == 0 {
		d.Done(adaptive.Failure)
	}
	d.Done(adaptive.Success)
}

func TestEachRouteHasItsFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{
			{Name: "half", Match: adaptive.Match{Resource: []string{"/slow/*"}}, Limit: adaptive.Per(10, time.Second), Burst: 2},
		}}))
		play(t, l, 10*time.Second, stream{path: "/quick/", perSecond: 100, work: 10 * time.Millisecond, failing: true},
			stream{path: "/slow/", perSecond: 20, work: 300 * time.Millisecond})
		quick, slow := routeNamed(t, l, "/quick/{id}"), routeNamed(t, l, "/slow/{id}")
		for what, figure := range map[string][2]float64{
			"offered": {slow.OfferedQPS, 20}, "admitted": {slow.AdmittedQPS, 10}, "refused": {slow.RefusedQPS, 10}, "failed": {quick.FailedQPS, 10},
			"the slow share": {slow.BusyShare, 0.75}, "the quick share": {quick.BusyShare, 0.25},
			"latency": {slow.Latency, 0.3}, "no-load latency": {quick.NoLoadLatency, 0.01},
		} {
			between(t, what, figure[0], 0.9*figure[1], 1.1*figure[1])
		}
		between(t, "in flight", slow.InFlight, 2, 4)
	})
}

func TestTheRouteThatOverloadsIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	const ms = time.Millisecond
	for name, site := range map[string]func(pool chan struct{}) (calm, surge, bystander stream){
		"a hot route": func(pool chan struct{}) (_, _, _ stream) {
			return stream{"/cause/", 250, 20 * ms, pool, false}, stream{"/cause/", 1500, 20 * ms, pool, false}, stream{"/home/", 500, 10 * ms, nil, false}
		},
		"a hog in a shared pool": func(pool chan struct{}) (_, _, _ stream) {
			return stream{"/cause/", 5, 300 * ms, pool, false}, stream{"/cause/", 80, 300 * ms, pool, false}, stream{"/home/", 200, 2 * ms, pool, false}
		},
		"a slower dependency, beside a route with more work": func(pool chan struct{}) (_, _, _ stream) {
			return stream{"/cause/", 400, 20 * ms, pool, false}, stream{"/cause/", 400, 60 * ms, pool, false}, stream{"/home/", 50, 200 * ms, nil, false}
		},
	} {
		bubble(t, name, func(t *testing.T) {
			var log logbook
			l := newLimiter(t, log.option())
			calm, surge, bystander := site(make(chan struct{}, 10))
			play(t, l, 6*time.Second, calm, bystander)
			play(t, l, 5*time.Second, surge, bystander)
			equal(t, "the cause overloads", routeNamed(t, l, "/cause/{id}").Overloading, true)
			equal(t, "the bystander overloads", routeNamed(t, l, "/home/{id}").Overloading, false)
			log.says(t, `msg="shedding started" cause=queueing routes=/cause/{id} `)
			time.Sleep(10 * time.Second)
			equal(t, "it overloads afterwards", routeNamed(t, l, "/cause/{id}").Overloading, false)
		})
	}
}
