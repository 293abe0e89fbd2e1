package pace

import (
	"sync/atomic"
	"time"
)

// meterSpan is how far back a meter counts. It covers the burst that uses up a
// quota, and little of the calm before it.
const meterSpan = 10 * time.Second

// meter counts a destination's calls with no lock, so that its first refusal can be
// set against what it accepted. Calls that race may be miscounted by a few.
type meter struct {
	inFlight atomic.Int64
	// unrefused counts the calls sent from since on, less those refused.
	unrefused atomic.Int64
	since     atomic.Int64
	// aliveUntil is how long the last accepted call vouches for the server.
	aliveUntil atomic.Int64
}

func (m *meter) begin(now time.Duration) {
	m.inFlight.Add(1)
	if m.unrefused.Add(1) == 1 || now-time.Duration(m.since.Load()) > meterSpan {
		m.since.Store(int64(now))
		m.unrefused.Store(1)
	}
}

// others counts the calls in flight beside the one that asks.
func (m *meter) others() int { return int(m.inFlight.Load()) - 1 }

func (m *meter) run() run {
	return run{start: time.Duration(m.since.Load()), accepted: max(0, int(m.unrefused.Load()))}
}
