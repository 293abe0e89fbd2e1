package quota

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/ratelimit/waitqueue"
)

// A waiter's Value is the id of its queue.
type (
	queue  = waitqueue.Queue[keytable.ID]
	waiter = waitqueue.Waiter[keytable.ID]
)

// queues has a queue for each quota that calls wait for.
type queues struct {
	waiting atomic.Int32

	mu   sync.Mutex
	byID map[keytable.ID]*queue
}

// queueID is the same under all of a rule's limits, so that a queue keeps its order
// when the limit changes. Keys that share an overflow account's slots share a queue.
func (r *Reservation) queueID(it *item) keytable.ID {
	rule, c := it.limit.rule, r.chargeOf(it)
	if c.Overflowed && rule.holdsSlots {
		return keytable.ID{Counter: rule.id}
	}
	return keytable.ID{Counter: rule.id, KeyHash: c.ID.KeyHash}
}

// setCostAhead tells r's charges what waits before them, so that r overtakes nobody.
func (qs *queues) setCostAhead(r *Reservation) {
	if r.mayWait {
		qs.eachQueue(r, func(it *item, q *queue) { r.chargeOf(it).Ahead = q.Cost() })
	}
}

// wakeSlotWaiters follows a refund of r's local charges, and perhaps of its shared
// ones. Calls that wait for a rate need no waking, since they know when to try again.
func (qs *queues) wakeSlotWaiters(r *Reservation, sharedToo bool) {
	qs.eachQueue(r, func(it *item, q *queue) {
		if rule := it.limit.rule; rule.holdsSlots && (sharedToo || !rule.shared) {
			q.First().Wake(time.Now())
		}
	})
}

// wakeWaiters follows a change that gave back quota which the calls that wait did not count on.
func (qs *queues) wakeWaiters(r *Reservation) {
	qs.eachQueue(r, func(_ *item, q *queue) { q.First().Wake(time.Now()) })
}

func (qs *queues) eachQueue(r *Reservation, visit func(*item, *queue)) {
	if qs.waiting.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for i := range r.items {
		it := &r.items[i]
		if q := qs.byID[r.queueID(it)]; q != nil {
			visit(it, q)
		}
	}
}

// hasRoom reports whether a charge could join a queue.
func (qs *queues) hasRoom(id keytable.ID, c *keytable.Charge) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.fitsLocked(cmp.Or(qs.byID[id], new(queue)), c)
}

func (qs *queues) fitsLocked(q *queue, c *keytable.Charge) bool {
	spec := c.Limit.Spec()
	// A queue may not outgrow the room that is left, so one key cannot keep the others from waiting.
	return q.Len() < waitqueue.MaxWaiters-int(qs.waiting.Load()) && (spec.Algorithm != ratelimit.LeakyBucketAlgorithm || q.Cost()+c.Need() <= spec.Burst)
}

// join puts a call at the end of a queue, if accepts agrees to the cost that is
// ahead. It returns nil if not, or if the queue is full.
func (qs *queues) join(id keytable.ID, c *keytable.Charge, accepts func(ahead int) bool) (w *waiter, first bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byID[id]
	if q == nil {
		q = new(queue)
	}
	if !qs.fitsLocked(q, c) || !accepts(q.Cost()) {
		return nil, false
	}
	if qs.byID == nil {
		qs.byID = map[keytable.ID]*queue{}
	}
	qs.byID[id] = q
	qs.waiting.Add(1)
	return q.Join(c.Need(), id), q.Len() == 1
}

// leave takes w out of its queue. If w was first, the next tries as of at.
func (qs *queues) leave(w *waiter, at time.Time) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.byID[w.Value]
	qs.waiting.Add(-1)
	if q.Leave(w, at); q.Len() == 0 {
		delete(qs.byID, w.Value)
	}
}
