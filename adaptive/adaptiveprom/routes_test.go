package adaptiveprom

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func TestEachRouteMetricReadsItsOwnFigure(t *testing.T) {
	one := adaptive.RouteTotals{Admitted: 1}
	s := adaptive.Status{Routes: []route{
		{
			Route: "/a/{id}", InFlight: 5, BusyShare: 0.6, Latency: 0.07, NoLoadLatency: 0.008, Overloading: true,
			Totals: adaptive.RouteTotals{Admitted: 10, Refused: 2, Failed: 3, BusySeconds: 4},
		},
		{Route: "/\"b\n", Totals: one}, {Route: strings.Repeat("\xff", 300), Totals: adaptive.RouteTotals{Refused: recurringCalls}},
		{Route: "/{id}", OfferedQPS: 1}, {Route: "used-once", Totals: one}, {Route: "/a/{id}", Outgoing: true, Totals: one},
	}}
	p := scrape(t, newCollector(func() adaptive.Status { return s })).want(t,
		`route_calls_total{result="admitted",route="/a/{id}"} 10`, `route_calls_total{result="refused",route="/a/{id}"} 2`,
		`route_failures_total{route="/a/{id}"} 3`, `route_busy_seconds_total{route="/a/{id}"} 4`, `route_in_flight{route="/a/{id}"} 5`,
		`route_busy_ratio{route="/a/{id}"} 0.6`, `route_latency_seconds{route="/a/{id}"} 0.07`,
		`route_no_load_latency_seconds{route="/a/{id}"} 0.008`, `route_overloading{route="/a/{id}"} 1`, `route_in_flight{route="/\"b\n"} 0`)
	if routes, latencies := p.count("route_in_flight"), p.count("route_latency"); routes != 3 || latencies != 1 {
		t.Errorf("%d routes and %d latencies, want 3 and 1", routes, latencies)
	}
}

func TestARouteKeepsItsSeriesWhileItHasCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Policy{})
		c := NewCollector(l)
		// traffic gives each route calls for ten minutes, the later ones more, and scrapes every minute.
		traffic := func(first, last int) (p page) {
			for range 10 {
				time.Sleep(59 * time.Second)
				for i := first; i <= last; i++ {
					for range 1 + i/mostRoutes {
						call(t, l, adaptive.Request{Route: fmt.Sprint("/", i)}, adaptive.Success)
					}
				}
				time.Sleep(1500 * time.Millisecond)
				if p = scrape(t, c); p.count("route_in_flight") != mostRoutes {
					t.Fatalf("%d routes have series", p.count("route_in_flight"))
				}
			}
			return p
		}
		traffic(0, mostRoutes-1)
		traffic(0, mostRoutes).want(t, `route_calls_total{result="admitted",route="/0"} 20`).wantNo(t, `route_in_flight{route="/50"}`)
		traffic(1, mostRoutes).want(t, `route_calls_total{result="admitted",route="/50"} 40`).wantNo(t, `route_in_flight{route="/0"}`)
	})
}

func TestARouteThatOverloadsFindsRoom(t *testing.T) {
	var s adaptive.Status
	c := newCollector(func() adaptive.Status { return s })
	for _, overloading := range []bool{false, true} {
		for i := range 100 {
			s.Routes = slices.Insert(s.Routes, 0, route{Route: fmt.Sprint("/", overloading, i), OfferedQPS: 1, Overloading: overloading, Totals: adaptive.RouteTotals{Admitted: 1}})
		}
		scrape(t, c)
	}
	p := scrape(t, c)
	if calm, all := p.count(`route_in_flight{route="/false`), p.count("route_in_flight"); calm != mostRoutes || all != mostRoutes+spareRoutes {
		t.Errorf("%d routes have series, and %d of them are calm", all, calm)
	}
}
