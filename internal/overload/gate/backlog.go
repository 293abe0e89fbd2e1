package gate

import (
	"container/heap"
	"iter"
	"math/bits"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// MaxBacklog bounds the patient calls that wait for one limit.
const MaxBacklog = 100_000

// backlog holds the patient calls: those whose callers have said how long they can
// wait. Unlike a queue it may stand for ever, so it keeps each key's calls in order.
//
// It serves the highest priority first, and within one the modest routes. Keys
// share the rest by busy time, through start-time fair queueing.
type backlog struct {
	// A class is made when its first call waits. occupied has a bit for each that has calls.
	classes  [ranks]*fairQueue
	occupied uint16
	length   int
}

// fairQueue gives the turn to the flow that has had the least busy time.
type fairQueue struct {
	// Keys are hashed to flows, and those that collide share one.
	flows  [1 << (cellBits - 1)]flow
	active flowHeap
	// virtualTime is the start of the last call served. A flow that was idle begins there, with no credit.
	virtualTime time.Duration
}

// flow is the calls of one key.
type flow struct {
	callList
	length int
	// start is the virtual time at which its next call is due.
	start time.Duration
	// usual is the mean busy time of its calls, or 0 until one has ended.
	usual time.Duration
	queue *fairQueue
	// position is in queue.active, while the flow has calls.
	position int
}

func classOf(who caller) rank {
	if who.weight == law.Heavy {
		return rankOf(who.priority, atShare)
	}
	return rankOf(who.priority, modestRoute)
}

func (b *backlog) push(t *callState) {
	class := classOf(t.caller)
	if b.classes[class] == nil {
		b.classes[class] = new(fairQueue)
	}
	q := b.classes[class]
	f := &q.flows[t.caller.a]
	f.append(t)
	if f.length++; f.length == 1 {
		f.queue, f.start = q, max(f.start, q.virtualTime)
		heap.Push(&q.active, f)
	}
	t.flow = f
	b.occupied |= 1 << class
	b.length++
}

func (b *backlog) remove(t *callState) {
	f := t.flow
	f.remove(t)
	if f.length--; f.length == 0 {
		heap.Remove(&f.queue.active, f.position)
	}
	if len(f.queue.active) == 0 {
		b.occupied &^= 1 << classOf(t.caller)
	}
	b.length--
}

// next returns the call whose turn it is, or nil.
func (b *backlog) next() *callState {
	if b.length == 0 {
		return nil
	}
	return b.classes[bits.Len16(b.occupied)-1].active[0].oldest
}

// surplus returns the call to drop from a backlog that is too long: the newest of the
// longest flow in the lowest class. So one key cannot keep the others from waiting.
func (b *backlog) surplus() *callState {
	active := b.classes[bits.TrailingZeros16(b.occupied)].active
	longest := active[0]
	for _, f := range active {
		if f.length > longest.length {
			longest = f
		}
	}
	return longest.newest
}

// heads yields the oldest call of each flow.
func (b *backlog) heads() iter.Seq[*callState] {
	return func(yield func(*callState) bool) {
		for left := b.occupied; left != 0; left &= left - 1 {
			for _, f := range b.classes[bits.TrailingZeros16(left)].active {
				if !yield(f.oldest) {
					return
				}
			}
		}
	}
}

// serve charges the flow for a call that begins, and returns the charge. It is
// what the flow's calls usually take, or else what those of all keys do.
func (f *flow) serve(usualOfAll time.Duration) (estimate time.Duration) {
	if estimate = f.usual; estimate == 0 {
		estimate = usualOfAll
	}
	f.queue.virtualTime = max(f.queue.virtualTime, f.start)
	f.delay(estimate)
	return estimate
}

// settle replaces the estimate that serve charged with the time that the call took.
func (f *flow) settle(estimate, busy time.Duration) {
	f.usual = followBusyTime(estimate, busy, 4)
	f.delay(busy - estimate)
}

func (f *flow) delay(by time.Duration) {
	if f.start += by; f.length > 0 {
		heap.Fix(&f.queue.active, f.position)
	}
}

// flowHeap is a [heap.Interface] with the flow that is due first on top.
type flowHeap []*flow

func (h flowHeap) Len() int { return len(h) }

func (h flowHeap) Less(i, j int) bool { return h[i].start < h[j].start }

func (h flowHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *flowHeap) Push(value any) {
	f := value.(*flow)
	f.position, *h = len(*h), append(*h, f)
}

func (h *flowHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
