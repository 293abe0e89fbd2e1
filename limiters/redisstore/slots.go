package redisstore

import (
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// leaseLife is how long a node's slots outlast its last report of them.
	leaseLife    = 5 * time.Second
	renewalEvery = time.Second
)

// heldSlots is the truth about what this node holds of concurrency quotas. Redis is told the
// total, never a difference, so the next report mends a lost answer, a restart or an outage.
// Its size follows the calls in flight.
type heldSlots struct {
	mu   sync.Mutex
	byID map[keytable.ID]slotCount
}

type slotCount struct {
	held int
	// reported says that Redis may list slots for this node.
	reported bool
	// others is what other nodes held at confirmed, and full says that no slot was left.
	others    int
	full      bool
	confirmed time.Duration
}

func (s *heldSlots) setLocked(id keytable.ID, h slotCount) {
	if h.held > 0 || h.reported || h.full {
		s.byID[id] = h
	} else {
		delete(s.byID, id)
	}
}

func (s *heldSlots) add(id keytable.ID, cost int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addLocked(id, cost)
}

func (s *heldSlots) addLocked(id keytable.ID, cost int) {
	h := s.byID[id]
	h.held = max(h.held+cost, 0)
	s.setLocked(id, h)
}

// report returns the slots held, for a batch that may add to them.
func (s *heldSlots) report(id keytable.ID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.byID[id]
	h.reported = true
	s.byID[id] = h
	return h.held
}

// confirm notes what Redis lists for this node and for all.
func (s *heldSlots) confirm(id keytable.ID, own, all, limit int, elapsed time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLocked(id, slotCount{held: s.byID[id].held, reported: own > 0, others: all - own, full: limit > 0 && all >= limit, confirmed: elapsed})
}

// due returns the keys whose slots Redis has not confirmed for so long, and forgets stale ones.
func (s *heldSlots) due(elapsed, after time.Duration) (ids []keytable.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, h := range s.byID {
		switch age := elapsed - h.confirmed; {
		case h.held == 0 && !h.reported:
			if age >= leaseLife {
				delete(s.byID, id)
			}
		case age >= after || h.held == 0:
			ids = append(ids, id)
		}
	}
	return ids
}

// lastHeard is the slots of this node, and those that others lately held.
func (s *heldSlots) lastHeard(id keytable.ID, elapsed time.Duration) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inUseLocked(id, 1, elapsed)
}

// inUseLocked is how much of the quota to take as used while Redis is out of
// reach: this node's slots once for every node, or more if others lately held more.
func (s *heldSlots) inUseLocked(id keytable.ID, nodes int, elapsed time.Duration) int {
	h := s.byID[id]
	if elapsed-h.confirmed < leaseLife {
		return max(timesNodes(h.held, nodes), h.held+h.others)
	}
	return timesNodes(h.held, nodes)
}
