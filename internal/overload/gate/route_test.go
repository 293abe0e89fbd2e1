package gate

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// calmRoute returns a route whose baseline is known, which selective limits spare.
func (r *rig) calmRoute() *Route {
	route := new(Route)
	for route.law.Lane() != law.Spared {
		p, _ := r.EnterOn(route, Call{})
		r.now += TickInterval
		p.Done(Success)
		r.Tick(nil)
	}
	return route
}

func TestSparedCallsThatNeverReportBackLeaveNoRoomBehind(t *testing.T) {
	r := newRig(t)
	route := r.calmRoute()
	var forgotten []Permit
	for range 5 {
		p, _ := r.EnterOn(route, Call{})
		forgotten = append(forgotten, p)
	}
	for end := r.now + 2*DefaultLeaseTimeout; r.now <= end; {
		r.now += time.Second
		r.Tick(nil)
	}
	limits := law.Limits{Cause: law.Queueing, Threshold: 1000, Brake: 1, Concurrency: 1, Burst: 10, Selective: true}
	r.apply([]law.Limits{limits}, limits, false)
	for range 3 {
		if _, verdict := r.EnterOn(route, Call{}); verdict != Admitted {
			t.Fatalf("a spared call's verdict is %v", verdict)
		}
	}
	r.enter(Admitted)
	r.enter(Queued)
	for _, p := range forgotten {
		p.Done(Success)
	}
	r.enter(Queued)
}

func TestStatusSumsTheLanes(t *testing.T) {
	r := newRig(t)
	open := law.Limits{Threshold: 1000, Brake: 1, Selective: true}
	first, second := open, open
	first.Cause, first.Concurrency, second.Cause, second.Concurrency = law.Queueing, 10, law.Stalled, 2
	r.apply([]law.Limits{open, first, second}, open, false)
	if got, _ := r.Status(); got.Cause != law.Stalled || got.Concurrency != 12 {
		t.Errorf("the cause is %q and the limit %d, want stalled and 12", got.Cause, got.Concurrency)
	}
}
