package gate

import (
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

const (
	cellBits = 11
	// meanCall is the steps that a call of the mean busy time takes.
	meanCall = 256
	// A key is at its share once it is fullLead ahead of the floor, and near
	// it from nearLead. The gap is what a burst may take without notice.
	nearLead, fullLead = 8 * meanCall, 32 * meanCall
	// These are the memories of the busy time of all calls, and of one key's.
	busyTimeCalls, keyCalls = 64, 8
)

// shares tells which keys take more than the others, for each priority.
//
// It is fair queueing with slack. Each admission moves its key on by its usual busy time.
// The floor follows fullLead behind the foremost key, and drags along the keys
// that it reaches. So a key that is served less than the foremost stays near the
// floor, and those that ask for more all move at one pace: the max-min fair share.
// Time is counted in mean calls, so it works alike at any rate, and a key that
// stops flooding is forgiven once another has moved on by fullLead.
//
// Keys are not stored. Each has two cells and is judged by the better, so it
// is taken for a flood only if floods hold both.
//
// The Gate's lock guards writes. Reads need none.
type shares struct {
	seed uint64
	// busyTime is the mean of recent calls, or 0 until one has ended.
	busyTime time.Duration
	// A table is made when its priority first meets a limit.
	tables [priorities]atomic.Pointer[shareTable]
}

type shareTable struct {
	floor atomic.Int64
	cells [1 << cellBits]struct {
		step atomic.Int64
		// Calls that wait count too, or a flood would fill the queue at the rank that it had before.
		waiting atomic.Int64
		// extra is the steps by which the key's calls are longer than the mean. Were each call
		// charged its own time, a key's rank would change by chance, and it would overtake itself.
		extra int64
	}
}

// caller is a priority and the cells of a key. Its zero value is nobody.
type caller struct {
	known    bool
	priority uint8
	a, b     uint16
	// weight is that of the call's route.
	weight law.Weight
}

// callerOf hashes with seeded FNV-1a, since hash/maphash cannot repeat a simulation.
func (s *shares) callerOf(c *Call) caller {
	const prime, golden = 0x100000001b3, 0x9e3779b97f4a7c15
	hash := s.seed
	if c.Patience > 0 {
		// A key's patient calls have a share of their own, or its others would always go first.
		hash++
	}
	for i := range len(c.Key) {
		hash = (hash ^ uint64(c.Key[i])) * prime
	}
	hash = (hash ^ hash>>32) * golden
	hash = (hash ^ hash>>32) * golden
	// One cell in each half, so that the two are never the same.
	const half = 1 << (cellBits - 1)
	return caller{known: true, priority: c.priority(), a: uint16(hash>>48) % half, b: half + uint16(hash>>32)%half}
}

func (s *shares) rank(who caller) rank {
	lead := int64(fullLead)
	if t := s.tables[who.priority].Load(); t != nil {
		floor, a, b := t.floor.Load(), &t.cells[who.a], &t.cells[who.b]
		lead = min(max(a.step.Load(), floor)+a.waiting.Load(), max(b.step.Load(), floor)+b.waiting.Load()) - floor
	}
	switch {
	case who.weight != law.Heavy:
		return rankOf(who.priority, modestRoute)
	case lead >= fullLead:
		return rankOf(who.priority, atShare)
	case lead >= nearLead:
		return rankOf(who.priority, nearShare)
	}
	return rankOf(who.priority, underShare)
}

func (s *shares) admit(who caller) {
	if who.weight != law.Heavy {
		return
	}
	t := s.table(who)
	floor, a, b := t.floor.Load(), &t.cells[who.a].step, &t.cells[who.b].step
	step := max(min(a.Load(), b.Load()), floor) + meanCall + min(t.cells[who.a].extra, t.cells[who.b].extra)
	a.Store(max(a.Load(), step))
	b.Store(max(b.Load(), step))
	t.floor.Store(max(floor, step-fullLead))
}

// observe takes the busy time of a call that has ended.
func (s *shares) observe(who caller, busy time.Duration) {
	s.busyTime = followBusyTime(s.busyTime, busy, busyTimeCalls)
	t, extra := s.table(who), int64(meanCall*(float64(max(1, busy))/float64(s.busyTime)-1))
	for _, i := range [...]uint16{who.a, who.b} {
		t.cells[i].extra += (extra - t.cells[i].extra) / keyCalls
	}
}

// followBusyTime moves a mean over so many calls by one more. It never returns 0, which is no mean.
func followBusyTime(mean, busy time.Duration, calls int) time.Duration {
	if mean == 0 {
		return max(1, busy)
	}
	return max(1, mean+(busy-mean)/time.Duration(calls))
}

func (s *shares) addWaiting(who caller, calls int64) {
	t := s.table(who)
	t.cells[who.a].waiting.Add(calls * meanCall)
	t.cells[who.b].waiting.Add(calls * meanCall)
}

// table starts with its first key in the lead, so that a key which is alone
// has one rank throughout and its calls keep their order.
func (s *shares) table(who caller) *shareTable {
	t := s.tables[who.priority].Load()
	if t == nil {
		t = new(shareTable)
		t.cells[who.a].step.Store(fullLead)
		t.cells[who.b].step.Store(fullLead)
		s.tables[who.priority].Store(t)
	}
	return t
}
