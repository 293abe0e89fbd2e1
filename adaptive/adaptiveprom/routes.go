package adaptiveprom

import (
	"strings"
	"sync"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// mostRoutes have series. Routes that overload may take spareRoutes more, since
	// they are the ones that an operator will look for.
	mostRoutes, spareRoutes = 50, 10
	// idleRouteTime is how long a route must have had no call before another replaces it.
	idleRouteTime = 5 * time.Minute
	// recurringCalls show that a name is not one that a caller made up for one use.
	recurringCalls = 20
)

type route = adaptive.RouteStatus

func routeMetrics() []metric {
	each := func(read func(r *route, label string, emit emit)) func(*snapshot, emit) {
		return func(s *snapshot, emit emit) {
			for label, r := range s.routes {
				read(r, label, emit)
			}
		}
	}
	figure := func(read func(*route) float64) func(*snapshot, emit) {
		return each(func(r *route, label string, emit emit) { emit(read(r), label) })
	}
	ifKnown := func(read func(*route) float64) func(*snapshot, emit) {
		return each(func(r *route, label string, emit emit) {
			if read(r) > 0 {
				emit(read(r), label)
			}
		})
	}
	return []metric{
		counters(describe("route_calls_total", "Calls offered to each route.", "route", "result"),
			each(func(r *route, label string, emit emit) {
				emit(float64(r.Totals.Admitted), label, "admitted")
				emit(float64(r.Totals.Refused), label, "refused")
			})),
		counters(describe("route_failures_total", "Admitted calls that failed.", "route"), figure(func(r *route) float64 { return float64(r.Totals.Failed) })),
		counters(describe("route_busy_seconds_total", "The time that a route's calls spent in the service.", "route"), figure(func(r *route) float64 { return r.Totals.BusySeconds })),
		gauges(describe("route_busy_ratio", "A route's share of that time, over the last seconds.", "route"), figure(func(r *route) float64 { return r.BusyShare })),
		gauges(describe("route_in_flight", "Admitted calls that have yet to report back.", "route"), figure(func(r *route) float64 { return float64(r.InFlight) })),
		gauges(describe("route_overloading", "1 while a route is a cause of shedding.", "route"), figure(func(r *route) float64 { return oneIf(r.Overloading) })),
		gauges(describe("route_latency_seconds", "The mean latency of successes, over the last seconds.", "route"), ifKnown(func(r *route) float64 { return r.Latency })),
		gauges(describe("route_no_load_latency_seconds", "That latency in calm times.", "route"), ifKnown(func(r *route) float64 { return r.NoLoadLatency })),
	}
}

// routeSelection chooses the routes that have series. It remembers its choice:
// if each scrape took the busiest, the series near the bound would come and go.
type routeSelection struct {
	mu     sync.Mutex
	chosen map[string]routeUse
}

// routeUse is a route's count of calls, and when that last changed.
type routeUse struct {
	calls uint64
	at    time.Time
}

// choose takes routes in the order of [adaptive.Status], and returns the chosen ones by their label.
func (s *routeSelection) choose(routes []route) map[string]*route {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, shown := time.Now(), map[string]*route{}
	var newcomers []*route
	for i := range routes {
		r := &routes[i]
		switch use, chosen := s.chosen[r.Route]; {
		case !isFitForLabel(r):
		case !chosen:
			newcomers = append(newcomers, r)
		default:
			if shown[labelValue(r.Route)] = r; callsOf(r) != use.calls || r.InFlight > 0 {
				s.chosen[r.Route] = routeUse{callsOf(r), now}
			}
		}
	}
	for _, r := range newcomers {
		room := mostRoutes
		if r.Overloading {
			room += spareRoutes
		}
		for name, use := range s.chosen {
			if len(s.chosen) >= room && r.OfferedQPS > 0 && now.Sub(use.at) >= idleRouteTime {
				delete(s.chosen, name)
				delete(shown, labelValue(name))
			}
		}
		if len(s.chosen) < room {
			s.chosen[r.Route], shown[labelValue(r.Route)] = routeUse{callsOf(r), now}, r
		}
	}
	return shown
}

// isFitForLabel keeps out the routes with no lasting name, which have no totals. A
// resource that is no path is never hidden, so it must first show that it recurs.
func isFitForLabel(r *route) bool {
	return !r.Outgoing && (callsOf(r) >= recurringCalls || callsOf(r) > 0 && strings.HasPrefix(r.Route, "/"))
}

func callsOf(r *route) uint64 { return r.Totals.Admitted + r.Totals.Refused }
