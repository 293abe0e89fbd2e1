package adaptiveadmin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/support/chart"
)

// routesWhere names the routes of which holds is true, the busiest first.
func routesWhere(s *adaptive.Status, holds func(*adaptive.RouteStatus) bool) (names []string) {
	for i := range s.Routes {
		if r := &s.Routes[i]; holds(r) {
			names = append(names, r.Route)
		}
	}
	return names
}

// isStuck reports whether a route that is usually quick has had calls in flight
// for the last seconds, and no answer.
func isStuck(r *adaptive.RouteStatus) bool {
	isQuick := r.NoLoadLatency > 0 && silentLatencies*r.NoLoadLatency < recentTime.Seconds()
	return isQuick && r.InFlight >= silentCalls && r.BusyShare > 0 && r.Latency == 0 && r.FailedQPS == 0
}

// routes puts first those that are in trouble, so that a quiet one is not left off.
func (r *record) routes() table {
	var troubled, others []tableRow
	for _, route := range r.status.Routes {
		row := tableRow{Name: route.Route, Cells: []string{
			perSecond(route.OfferedQPS), perSecond(route.AdmittedQPS), perSecond(route.RefusedQPS), perSecond(route.FailedQPS),
			fmt.Sprint(route.InFlight), fmt.Sprintf("%.0f%%", 100*route.BusyShare),
			chart.Seconds.Format(when(route.Latency > 0, route.Latency)), chart.Seconds.Format(when(route.NoLoadLatency > 0, route.NoLoadLatency)),
		}}
		if route.Outgoing {
			row.Note = "outgoing"
		}
		switch {
		case isStuck(&route):
			row.State, row.Tone = "stuck", bad
		case route.Overloading:
			row.State, row.Tone = "overloads", warn
		case route.FailedQPS > worryingFailures*route.AdmittedQPS:
			row.State, row.Tone = "fails", bad
		default:
			others = append(others, row)
			continue
		}
		troubled = append(troubled, row)
	}
	return newTable(append(troubled, others...), "Route", "Offered", "Admitted", "Refused", "Failed", "In flight", "Busy time", "Latency", "No load")
}

func hasPlaceholder(t table) bool {
	return slices.ContainsFunc(t.Rows, func(row tableRow) bool {
		return strings.Contains(row.Name, "{id}") || strings.Contains(row.Name, "{word-")
	})
}
