package adaptive_test

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

// twoDatabases has a route on each of two pools, which take 500 calls a second each.
func twoDatabases() (reports, search stream) {
	return stream{"/reports/", 250, 20 * time.Millisecond, make(chan struct{}, 10), false},
		stream{"/search/", 250, 20 * time.Millisecond, make(chan struct{}, 10), false}
}

func surging(s stream) stream {
	s.perSecond *= 5
	return s
}

// wantHeldToCapacity checks that a surging route's pool is full, and has next to no queue.
func wantHeldToCapacity(t *testing.T, l *adaptive.Limiter, name string) {
	t.Helper()
	route := routeNamed(t, l, name)
	between(t, name+" admitted", route.AdmittedQPS, 450, 550)
	between(t, name+" latency", route.Latency, 0, 0.12)
}

func TestOnlyTheRoutesThatQueueAreShed(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	bubble(t, "one route, and later the other", func(t *testing.T) {
		l := newLimiter(t)
		reports, search := twoDatabases()
		play(t, l, 3*time.Second, reports, search)
		play(t, l, 6*time.Second, surging(reports), search)
		wantHeldToCapacity(t, l, "/reports/{id}")
		between(t, "searches refused", routeNamed(t, l, "/search/{id}").Totals.Refused, 0, 15)

		play(t, l, 30*time.Second, reports, search)
		before := routeNamed(t, l, "/reports/{id}").Totals.Refused
		play(t, l, 6*time.Second, reports, surging(search))
		wantHeldToCapacity(t, l, "/search/{id}")
		between(t, "reports refused", routeNamed(t, l, "/reports/{id}").Totals.Refused-before, 0, 15)
	})
	bubble(t, "a spared route that surges is limited too", func(t *testing.T) {
		l := newLimiter(t)
		reports, search := twoDatabases()
		play(t, l, 3*time.Second, reports, search)
		play(t, l, 3*time.Second, surging(reports), search)
		play(t, l, 8*time.Second, surging(reports), surging(search))
		between(t, "calls in flight", routeNamed(t, l, "/search/{id}").InFlight, 1, 100)
	})
	bubble(t, "the brake spares no route", func(t *testing.T) {
		var load script
		l := newLimiter(t, adaptive.WithSignals(&load))
		reports, search := twoDatabases()
		search.workers = nil
		play(t, l, 3*time.Second, reports, search)
		play(t, l, 3*time.Second, surging(reports), search)
		load.set(signals.Reading{CPU: known(0.1), Memory: known(0.2), Goroutines: known(50_000)})
		play(t, l, time.Second, surging(reports), surging(search))
		equal(t, "cause", l.Status().Cause, "goroutines")
		between(t, "searches refused", routeNamed(t, l, "/search/{id}").Totals.Refused, 100, 1250)
	})
}
