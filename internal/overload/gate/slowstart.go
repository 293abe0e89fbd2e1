package gate

import "time"

const (
	// firstWindow calls fit in the smallest of usual pools.
	firstWindow = 8
	// windowGain is what a success adds to a full window, which so grows by this part in
	// each round of calls. The law needs a few rounds to see that they have begun to queue.
	windowGain = 0.25
	// A full window doubles if no call ends for this long and this many busy times,
	// since calls that stay open may not be using the service at all.
	leastSilence, silentBusyTimes = time.Second, 2
)

// slowStart lets patient calls in by degrees while no limit is known, as TCP does.
// Otherwise all of a batch job's workers would be inside the service before the
// first of them could show a delay.
type slowStart struct {
	running running
	// extra is the window less firstWindow.
	extra float64
	// movedAt is when a call last began or ended, or the window last doubled.
	movedAt time.Duration
}

func (s *slowStart) hasRoom() bool { return s.running.total() < firstWindow+int(s.extra) }

// begin counts a call. limited says that a concurrency limit let it in, and the
// window then follows that, so that it takes over from there if the limit is lifted.
func (s *slowStart) begin(now time.Duration, limited bool) {
	s.running.byAge[0]++
	if s.movedAt = now; limited {
		s.extra = float64(max(0, s.running.total()-firstWindow))
	}
}

func (s *slowStart) end(now time.Duration, epoch uint16, outcome Outcome) {
	if outcome == Success && !s.hasRoom() {
		s.extra += windowGain
	}
	s.running.end(epoch)
	s.movedAt = now
}

func (s *slowStart) tick(now, busyTime time.Duration) {
	if !s.hasRoom() && now-s.movedAt > max(leastSilence, silentBusyTimes*busyTime) {
		s.extra, s.movedAt = firstWindow+2*s.extra, now
	}
}
