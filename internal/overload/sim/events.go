package sim

import "time"

type eventKind uint8

const (
	finish eventKind = iota
	answer
	hangUp
	retry
	// headers and token are parts of a stream, and pass is a step of the batch that a request is in.
	headers
	token
	pass
)

// event is void if its request's id has changed since. A tick has no request,
// and the number of its replica for an id.
type event struct {
	at      time.Duration
	request *request
	id      uint32
	kind    eventKind
}

// events is a heap by time. container/heap would box every event, and take
// most of a run's time doing it.
type events []event

func (h events) next() time.Duration {
	if len(h) == 0 {
		return never
	}
	return h[0].at
}

func (h *events) push(e event) {
	*h = append(*h, e)
	h.rise(len(*h)-1, e)
}

// rise puts e at place i or above it.
func (h events) rise(i int, e event) {
	for ; i > 0 && h[(i-1)/2].at > e.at; i = (i - 1) / 2 {
		h[i] = h[(i-1)/2]
	}
	h[i] = e
}

func (h *events) pop() event {
	heap, n := *h, len(*h)-1
	first, hole := heap[0], 0
	for child := 1; child < n; child = 2*hole + 1 {
		if child+1 < n && heap[child+1].at < heap[child].at {
			child++
		}
		heap[hole], hole = heap[child], child
	}
	heap.rise(hole, heap[n])
	*h = heap[:n]
	return first
}
