package redisstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// timeoutsPerOutage is the number of timeouts, one after another, that make an outage. A
	// pause of this process, however long, is only one.
	timeoutsPerOutage = 3
	// maxQueued bounds the batches that wait to be sent. Past it calls go to the local
	// fallback, and refunds are dropped.
	maxQueued = 256
)

// connection is one client of Redis, from when it connects until it fails. It has one batch in
// flight at a time, and the calls that come meanwhile gather in the next.
type connection struct {
	store *Store
	// ctx ends when the connection fails. The cause is then in err.
	ctx    context.Context
	cancel context.CancelFunc
	// registry is a second client, so that no call waits for the registry. It is nil if the
	// prefix names the service.
	registry      rueidis.Client
	hasRedisClock bool
	sockets       *socketWatch
	// wake tells serve to send the queued batches.
	wake    chan struct{}
	batches sync.Pool

	// These belong to whichever goroutine has set sending.
	sender   sender
	deadline deadline
	// nodesKnownAt is when the other nodes will all have been heard from again.
	nodesKnownAt time.Duration

	mu       sync.Mutex
	queue    []*batch
	inFlight *batch
	sending  bool
	// sent counts the batches that are done with.
	sent        int
	timeouts    int
	lastTimeout time.Duration
	err         error
}

func newConnection(s *Store, client rueidis.Client, sockets *socketWatch) *connection {
	ctx, cancel := context.WithCancel(context.Background())
	return &connection{
		store: s, ctx: ctx, cancel: cancel, sockets: sockets, wake: make(chan struct{}, 1),
		sender:  sender{store: s, client: client, positions: map[key]int{}},
		batches: sync.Pool{New: func() any { return new(batch) }},
	}
}

// ask has Redis decide a call. The results are set only if it is answered.
func (conn *connection) ask(ctx context.Context, what action, charges []keytable.Charge, elapsed time.Duration) (ok bool, o outcome) {
	direct := conn.canSendDirectly(ctx)
	conn.mu.Lock()
	b := conn.openBatchLocked(len(charges), elapsed)
	if b == nil {
		conn.mu.Unlock()
		return false, unanswered
	}
	number := b.add(&conn.store.limits, what, charges)
	if b.done == nil {
		b.awaited = elapsed
	}
	b.users.Add(1)
	defer conn.release(b)
	if direct && !conn.sending && conn.timeouts == 0 {
		conn.sending = true
		conn.sendFirstLocked(true, elapsed)
		conn.sending = false
		conn.wakeLocked()
		o = b.outcome
		conn.mu.Unlock()
	} else {
		o = conn.waitAndUnlock(ctx, b, number)
	}
	return o == answered && b.copyOut(number, charges), o
}

// canSendDirectly reports whether a caller may make the round trip itself, during which it
// cannot watch its context. That saves two hand-offs between goroutines.
func (conn *connection) canSendDirectly(ctx context.Context) bool {
	if ctx.Done() == nil {
		return true
	}
	deadline, ok := ctx.Deadline()
	return conn.store.timeout <= DefaultTimeout && (!ok || time.Until(deadline) > conn.store.timeout)
}

func (conn *connection) waitAndUnlock(ctx context.Context, b *batch, number int) outcome {
	if b.done == nil {
		b.done = make(chan struct{})
		b.users.Add(1)
		if b.timer == nil {
			b.timer = time.AfterFunc(conn.store.timeout, func() { conn.expire(b) })
		} else {
			b.timer.Reset(conn.store.timeout)
		}
	}
	conn.wakeLocked()
	conn.mu.Unlock()
	if ctx.Done() == nil {
		<-b.done
		return b.outcome
	}
	select {
	case <-b.done:
		return b.outcome
	case <-ctx.Done():
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if b.outcome != pending {
		return b.outcome
	}
	b.calls[number].left = true
	return abandoned
}

// queueRefunds does not wait for them to be sent.
func (conn *connection) queueRefunds(refunds ...entry) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	for i := range refunds {
		conn.refundLocked(&refunds[i])
	}
	conn.wakeLocked()
}

func (conn *connection) refundLocked(e *entry) {
	if b := conn.openBatchLocked(1, conn.store.elapsed()); b != nil {
		b.calls, b.entries = append(b.calls, call{from: len(b.entries), to: len(b.entries) + 1}), append(b.entries, *e)
		b.entries[len(b.entries)-1].action = refund
	}
	if !e.key.concurrency {
		conn.store.refusals.forget(e.ID, conn.store.elapsed())
	}
}

// syncLocked queues some of the unsynced usage, and leaves room in its batch for callers.
func (conn *connection) syncLocked() {
	s := conn.store
	if s.unsynced.keys.Load() == 0 || s.unplaced.Load() {
		return
	}
	elapsed := s.elapsed()
	if b := conn.openBatchLocked(batchEntries/2, elapsed); b != nil {
		s.unsynced.drain(s.clockAt(elapsed), batchEntries/2, func(charges []keytable.Charge) {
			for i := range charges {
				charges[i].Limit = s.withCalendar(charges[i].Group, charges[i].Limit)
			}
			b.add(&s.limits, replay, charges)
		})
	}
}

// open lets calls use the connection, unless it has broken. Unsynced usage goes first.
func (conn *connection) open() (opened bool) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.err == nil {
		conn.syncLocked()
		conn.wakeLocked()
		conn.store.setUp(conn)
	}
	return conn.err == nil
}

func (conn *connection) queueHeartbeat() {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if b := conn.openBatchLocked(0, conn.store.elapsed()); b != nil {
		b.heartbeat = true
	}
	conn.wakeLocked()
}

// openBatchLocked returns a queued batch with room for so many entries, or nil.
func (conn *connection) openBatchLocked(entries int, elapsed time.Duration) *batch {
	if n := len(conn.queue); n > 0 {
		if b := conn.queue[n-1]; b.outcome == pending && len(b.entries)+entries <= batchEntries {
			return b
		}
	}
	if conn.err != nil || len(conn.queue) >= maxQueued {
		return nil
	}
	b := conn.batches.Get().(*batch)
	b.entries, b.calls, b.heartbeat, b.outcome, b.done = b.entries[:0], b.calls[:0], false, pending, nil
	b.opened = elapsed
	b.users.Store(1)
	conn.queue = append(conn.queue, b)
	return b
}

func (conn *connection) release(b *batch) {
	if b.users.Add(-1) == 0 {
		conn.batches.Put(b)
	}
}

func (conn *connection) wakeLocked() {
	if !conn.sending && len(conn.queue) > 0 {
		conn.sending = true
		conn.wake <- struct{}{}
	}
}

// serve sends the queued batches until the connection breaks.
func (conn *connection) serve() {
	for {
		select {
		case <-conn.ctx.Done():
			return
		case <-conn.wake:
		}
		conn.mu.Lock()
		for len(conn.queue) > 0 {
			conn.sendFirstLocked(false, conn.store.elapsed())
		}
		conn.sending = false
		conn.mu.Unlock()
	}
}

// sendFirstLocked unlocks while it waits. A batch is sent even if its callers
// have timed out, since it may hold refunds too.
func (conn *connection) sendFirstLocked(direct bool, start time.Duration) {
	s, b := conn.store, conn.queue[0]
	conn.queue, conn.inFlight = slices.Delete(conn.queue, 0, 1), b
	defer conn.release(b)
	conn.mu.Unlock()

	wait := s.backgroundTimeout()
	if direct {
		wait = s.timeout
	}
	var err error
	var prompt bool
	if len(b.calls) > 0 {
		ctx := conn.deadline.in(wait)
		// Answers on a new socket count only if the server still has its data.
		if err = conn.sender.send(ctx, b, start); err == nil && conn.sockets.dialed.Load() {
			err = s.heartbeat(ctx, conn)
		}
		if err == nil {
			end := s.elapsed()
			prompt = end-start <= s.timeout
			conn.sender.remember(b, end)
		}
	}

	conn.mu.Lock()
	switch {
	case err == nil:
		if prompt {
			conn.timeouts = 0
		}
		conn.settleLocked(b)
	case direct && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)):
		conn.timeOutLocked(b)
	default:
		conn.failLocked(err)
	}
	conn.inFlight = nil
	if b.heartbeat && conn.err == nil {
		conn.mu.Unlock()
		err = s.heartbeat(conn.deadline.in(s.backgroundTimeout()), conn)
		if conn.mu.Lock(); err != nil {
			conn.failLocked(err)
		}
	}
	conn.sent++
	// Unsynced usage goes a batch at a time, so little is lost if the connection breaks.
	if err == nil && (len(conn.queue) <= 1 || b.heartbeat) {
		conn.syncLocked()
	}
}

// settleLocked hands Redis's answers to the callers, and refunds the charges that nobody will
// use. A call that has gone to the local fallback meanwhile is counted as unsynced usage.
func (conn *connection) settleLocked(b *batch) {
	for i := range b.calls {
		c := &b.calls[i]
		for j := c.from; j < c.to; j++ {
			switch e := &b.entries[j]; {
			case !e.Made:
			case !c.ok || c.left || b.outcome != pending:
				conn.refundLocked(e)
				e.Made = false
			case e.key.concurrency:
				conn.store.slots.add(e.ID, e.Cost)
			}
		}
	}
	b.conclude(answered)
}

func (conn *connection) expire(b *batch) {
	defer conn.release(b)
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if b.outcome == pending {
		conn.timeOutLocked(b)
	}
}

func (conn *connection) timeOutLocked(b *batch) {
	// Batches that waited side by side count as one timeout.
	if b.awaited >= conn.lastTimeout {
		conn.timeouts, conn.lastTimeout = conn.timeouts+1, conn.store.elapsed()
	}
	if conn.timeouts >= timeoutsPerOutage {
		conn.failLocked(fmt.Errorf("no answer within %v, %d times running", conn.store.timeout, timeoutsPerOutage))
	}
	b.conclude(unanswered)
}

func (conn *connection) fail(err error) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.failLocked(err)
}

func (conn *connection) failLocked(err error) {
	if conn.err != nil {
		return
	}
	conn.err = err
	conn.store.setDown(err)
	conn.cancel()
	if conn.inFlight != nil {
		conn.inFlight.conclude(unanswered)
	}
	for _, b := range conn.queue {
		b.conclude(unanswered)
	}
	conn.queue = nil
}

// close ends the clients together, since each may wait a second for a server that is frozen.
func (conn *connection) close() {
	conn.cancel()
	var closing sync.WaitGroup
	if conn.registry != nil {
		closing.Go(conn.registry.Close)
	}
	conn.sender.client.Close()
	closing.Wait()
}

func (conn *connection) queued() int {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return len(conn.queue)
}

// flush sends a heartbeat, what is queued and the unsynced usage, and waits for the answers.
// Calls may keep the connection busy, so it does not wait for those that come later.
func (conn *connection) flush(ctx context.Context) {
	for conn.queueHeartbeat(); conn.store.unsynced.keys.Load() > 0 && !conn.idle() && ctx.Err() == nil; {
		time.Sleep(pollEvery)
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	// The last batch may be followed by its heartbeat, and then by the refunds that it gave rise to.
	for until := conn.sent + len(conn.queue) + 2; conn.sending && conn.sent < until && conn.err == nil && ctx.Err() == nil; {
		conn.mu.Unlock()
		time.Sleep(pollEvery)
		conn.mu.Lock()
	}
}

// idle reports whether nothing is queued or being sent.
func (conn *connection) idle() bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return !conn.sending
}
