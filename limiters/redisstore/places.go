package redisstore

import (
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// leaseLife is how long a node's places outlast its last report of them.
	leaseLife    = 5 * time.Second
	renewalEvery = time.Second
)

// places is the truth about what this node holds of concurrency quotas. Redis is
// told the total, never a difference, so the next report mends a lost answer, a
// restart or an outage. Its size follows the calls in flight.
type places struct {
	mu   sync.Mutex
	byID map[keytable.ID]holding
}

type holding struct {
	held int
	// reported says that Redis may have places down for this node.
	reported bool
	// others is what other nodes held at confirmed, and full says that no place was left.
	others    int
	full      bool
	confirmed time.Duration
}

func (p *places) setLocked(id keytable.ID, h holding) {
	if h.held > 0 || h.reported || h.full {
		p.byID[id] = h
	} else {
		delete(p.byID, id)
	}
}

func (p *places) add(id keytable.ID, cost int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addLocked(id, cost)
}

func (p *places) addLocked(id keytable.ID, cost int) {
	h := p.byID[id]
	h.held = max(h.held+cost, 0)
	p.setLocked(id, h)
}

// report returns the places held, for a batch that may add to them.
func (p *places) report(id keytable.ID) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.byID[id]
	h.reported = true
	p.byID[id] = h
	return h.held
}

// confirm notes what Redis has down for this node and for all.
func (p *places) confirm(id keytable.ID, own, all, limit int, elapsed time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(id, holding{held: p.byID[id].held, reported: own > 0, others: all - own, full: limit > 0 && all >= limit, confirmed: elapsed})
}

// due returns the keys whose places Redis has not confirmed for so long, and forgets stale ones.
func (p *places) due(elapsed, after time.Duration) (ids []keytable.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, h := range p.byID {
		switch age := elapsed - h.confirmed; {
		case h.held == 0 && !h.reported:
			if age >= leaseLife {
				delete(p.byID, id)
			}
		case age >= after || h.held == 0:
			ids = append(ids, id)
		}
	}
	return ids
}

// lastHeard is the places of this node, and those that others lately held.
func (p *places) lastHeard(id keytable.ID, elapsed time.Duration) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUseLocked(id, 1, elapsed)
}

// inUseLocked is how much of the quota to take as used while Redis is out of
// reach: this node's places once for every node, or more if others lately held more.
func (p *places) inUseLocked(id keytable.ID, nodes int, elapsed time.Duration) int {
	h := p.byID[id]
	if elapsed-h.confirmed < leaseLife {
		return max(weigh(h.held, nodes), h.held+h.others)
	}
	return weigh(h.held, nodes)
}
