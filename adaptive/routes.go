package adaptive

import (
	"cmp"

	"github.com/adaptived/adaptived/internal/overload/routes"
)

// RouteStatus is one route's state, with the fields of routes in /status: Route,
// OfferedQPS, AdmittedQPS, RefusedQPS, FailedQPS, InFlight, BusyShare, Latency,
// NoLoadLatency, Overloading and Outgoing. Totals has its counts so far.
type RouteStatus = routes.Status

// RouteTotals has a route's Admitted, Refused and Failed calls, and its BusySeconds.
type RouteTotals = routes.Totals

// routeOf takes the router's name for a route, or else the policy's, before it learns one.
func (l *Limiter) routeOf(r *Request, e *resourceEntry) *routes.Route {
	if name := cmp.Or(r.Route, e.name); name != "" {
		return l.routes.Named(name)
	}
	return l.routes.Find(r.Resource, r.Key)
}
