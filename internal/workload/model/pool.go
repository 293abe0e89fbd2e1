package model

import (
	"container/list"
	"context"
	"sync"
	"time"
)

// pool runs one call in each slot and queues the rest, first in first out.
// The queue has no bound but its clients' patience: that is the fault modelled.
//
// Sleeps overshoot by up to a millisecond, which would take several percent off
// the capacity. So a queued call's work counts from when its slot was due to be
// free, not from when the sleeper woke.
type pool struct {
	clock clock

	mu    sync.Mutex
	slots int
	busy  int
	queue list.List // of *job
}

type job struct {
	arrived time.Time
	work    time.Duration
	// started is closed once the job has a slot, which it holds from begins until ends.
	started      chan struct{}
	begins, ends time.Time
}

func (p *pool) do(ctx context.Context, a *answer, work time.Duration, slots int) error {
	j := &job{arrived: time.Now(), work: work, started: make(chan struct{})}
	element := p.join(j, slots)
	select {
	case <-j.started:
	case <-ctx.Done():
		if p.leave(j, element) {
			return ctx.Err()
		}
	}
	p.clock.spend(a, j.begins, work)
	p.finish(j)
	return nil
}

func (p *pool) join(j *job, slots int) *list.Element {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots = slots
	element := p.queue.PushBack(j)
	p.fillLocked(j.arrived)
	return element
}

// leave takes j out of the queue. It reports false if j has begun.
func (p *pool) leave(j *job, element *list.Element) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.Remove(element)
	return j.ends.IsZero()
}

func (p *pool) finish(j *job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy--
	p.fillLocked(j.ends)
}

func (p *pool) fillLocked(freeSince time.Time) {
	for ; p.busy < p.slots && p.queue.Len() > 0; p.busy++ {
		j := p.queue.Remove(p.queue.Front()).(*job)
		j.begins = j.arrived.Add(max(0, freeSince.Sub(j.arrived)))
		j.ends = p.clock.end(j.begins, j.work)
		close(j.started)
	}
}
