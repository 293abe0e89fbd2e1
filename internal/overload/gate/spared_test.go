package gate

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func TestSparedCallsThatNeverReportBackLeaveNoRoomBehind(t *testing.T) {
	r := newRig(t)
	var forgotten []Permit
	for range 5 {
		forgotten = append(forgotten, r.enterSpared(nil, &Call{}))
	}
	for r.now <= 2*DefaultLeaseTimeout {
		r.now += time.Second
		r.Tick(nil)
	}
	limits := law.Limits{Cause: law.Queueing, Threshold: 1000, Brake: 1, Concurrency: 1, Burst: 10, Selective: true}
	r.apply(limits, limits, false)
	r.enterSpared(nil, &Call{})
	r.enter(Admitted)
	r.enter(Queued)
	for _, p := range forgotten {
		p.Done(Success)
	}
	r.enter(Queued)
}
