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
	// strikesAllowed is the number of timeouts, one after another, that make an
	// outage. A pause of this process, however long, is only one.
	strikesAllowed = 3
	// maxQueued bounds the batches that wait to be sent. Past it calls are decided
	// alone, and refunds are dropped.
	maxQueued = 256
)

// link is one spell of contact with Redis. It has one batch in flight at a
// time, and the calls that come meanwhile gather in the next.
type link struct {
	store *Store
	// broken is closed when the link fails. Its cause is then in err.
	broken chan struct{}
	// wake hands the sender's part to the link's own goroutine.
	wake    chan struct{}
	batches sync.Pool

	// These are the sender's.
	exchange exchange
	deadline deadline
	// newsAt is when the other nodes will all have been heard from again.
	newsAt time.Duration

	mu       sync.Mutex
	queue    []*batch
	inFlight *batch
	sending  bool
	strikes  int
	struck   time.Duration
	err      error
}

func newLink(s *Store, client rueidis.Client) *link {
	return &link{
		store: s, broken: make(chan struct{}), wake: make(chan struct{}, 1),
		exchange: exchange{store: s, client: client, cluster: client.Mode() == rueidis.ClientModeCluster, positions: map[key]int{}},
		batches:  sync.Pool{New: func() any { return new(batch) }},
	}
}

// ask has Redis decide a call. The results are set only if it is answered.
func (l *link) ask(ctx context.Context, what action, charges []keytable.Charge, elapsed time.Duration) (ok bool, o outcome) {
	direct := l.canWaitBlind(ctx)
	l.mu.Lock()
	b := l.openBatchLocked(len(charges), elapsed)
	if b == nil {
		l.mu.Unlock()
		return false, unanswered
	}
	number := b.add(&l.store.terms, what, charges)
	if b.done == nil {
		b.awaited = elapsed
	}
	b.users.Add(1)
	defer l.release(b)
	if direct && !l.sending && l.strikes == 0 {
		l.sending = true
		l.sendFirstLocked(true, elapsed)
		l.sending = false
		l.wakeLocked()
		o = b.outcome
		l.mu.Unlock()
	} else {
		o = l.waitAndUnlock(ctx, b, number)
	}
	return o == answered && b.copyOut(number, charges), o
}

// canWaitBlind reports whether a caller may read the connection itself, where it
// cannot watch its context. That saves two hand-offs between goroutines.
func (l *link) canWaitBlind(ctx context.Context) bool {
	if ctx.Done() == nil {
		return true
	}
	deadline, ok := ctx.Deadline()
	return l.store.timeout <= DefaultTimeout && (!ok || time.Until(deadline) > l.store.timeout)
}

func (l *link) waitAndUnlock(ctx context.Context, b *batch, number int) outcome {
	if b.done == nil {
		b.done = make(chan struct{})
		b.users.Add(1)
		if b.timer == nil {
			b.timer = time.AfterFunc(l.store.timeout, func() { l.expire(b) })
		} else {
			b.timer.Reset(l.store.timeout)
		}
	}
	l.wakeLocked()
	l.mu.Unlock()
	if ctx.Done() == nil {
		<-b.done
		return b.outcome
	}
	select {
	case <-b.done:
		return b.outcome
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.outcome != pending {
		return b.outcome
	}
	b.calls[number].left = true
	return abandoned
}

// tell queues refunds, for which nobody waits.
func (l *link) tell(refunds ...entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range refunds {
		l.refundLocked(&refunds[i])
	}
	l.wakeLocked()
}

func (l *link) refundLocked(e *entry) {
	if b := l.openBatchLocked(1, l.store.elapsed()); b != nil {
		b.calls, b.entries = append(b.calls, call{from: len(b.entries), to: len(b.entries) + 1}), append(b.entries, *e)
		b.entries[len(b.entries)-1].action = refund
	}
	if !e.key.places {
		l.store.refusals.forget(e.ID, l.store.elapsed())
	}
}

// payLocked queues some of the arrears, and leaves room in their batch for callers.
func (l *link) payLocked() {
	s := l.store
	if s.arrears.keys.Load() == 0 {
		return
	}
	elapsed := s.elapsed()
	if b := l.openBatchLocked(batchEntries/2, elapsed); b != nil {
		s.arrears.collect(s.clockAt(elapsed), batchEntries/2, func(charges []keytable.Charge) { b.add(&s.terms, pay, charges) })
	}
}

// open lets calls use the link, unless it has broken. The arrears go first.
func (l *link) open() (opened bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.payLocked()
		l.wakeLocked()
		l.store.setUp(l)
	}
	return l.err == nil
}

// beat queues a heartbeat.
func (l *link) beat() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.openBatchLocked(0, l.store.elapsed()); b != nil {
		b.heartbeat = true
	}
	l.wakeLocked()
}

// openBatchLocked returns a queued batch with room for so many entries, or nil.
func (l *link) openBatchLocked(entries int, elapsed time.Duration) *batch {
	if n := len(l.queue); n > 0 {
		if b := l.queue[n-1]; b.outcome == pending && len(b.entries)+entries <= batchEntries {
			return b
		}
	}
	if l.err != nil || len(l.queue) >= maxQueued {
		return nil
	}
	b := l.batches.Get().(*batch)
	b.entries, b.calls, b.heartbeat, b.outcome, b.done = b.entries[:0], b.calls[:0], false, pending, nil
	b.opened = elapsed
	b.users.Store(1)
	l.queue = append(l.queue, b)
	return b
}

func (l *link) release(b *batch) {
	if b.users.Add(-1) == 0 {
		l.batches.Put(b)
	}
}

func (l *link) wakeLocked() {
	if !l.sending && len(l.queue) > 0 {
		l.sending = true
		l.wake <- struct{}{}
	}
}

// serve sends the queued batches until the link breaks.
func (l *link) serve() {
	for {
		select {
		case <-l.broken:
			return
		case <-l.wake:
		}
		l.mu.Lock()
		for len(l.queue) > 0 {
			l.sendFirstLocked(false, l.store.elapsed())
		}
		l.sending = false
		l.mu.Unlock()
	}
}

// sendFirstLocked unlocks while it waits. A batch is sent even if its callers
// have timed out, since it may hold refunds too.
func (l *link) sendFirstLocked(direct bool, start time.Duration) {
	s, b := l.store, l.queue[0]
	l.queue, l.inFlight = slices.Delete(l.queue, 0, 1), b
	defer l.release(b)
	l.mu.Unlock()

	wait := s.patience()
	if direct {
		wait = s.timeout
	}
	var err error
	var prompt bool
	if len(b.calls) > 0 {
		if err = l.exchange.send(l.deadline.in(wait), b, start); err == nil {
			end := s.elapsed()
			prompt = end-start <= s.timeout
			l.exchange.remember(b, end)
		}
	}

	l.mu.Lock()
	switch {
	case err == nil:
		if prompt {
			l.strikes = 0
		}
		l.settleLocked(b)
	case direct && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)):
		l.strikeLocked(b)
	default:
		l.failLocked(err)
	}
	l.inFlight = nil
	if b.heartbeat && l.err == nil {
		l.mu.Unlock()
		err = s.heartbeat(l.deadline.in(s.patience()), l)
		if l.mu.Lock(); err != nil {
			l.failLocked(err)
		}
	}
	// Each answer lets more be paid, so little is lost if the link breaks.
	if err == nil && (len(l.queue) <= 1 || b.heartbeat) {
		l.payLocked()
	}
}

// settleLocked hands over what Redis charged, and gives back what nobody will
// use. A call that was decided alone meanwhile is paid for with the arrears.
func (l *link) settleLocked(b *batch) {
	for i := range b.calls {
		c := &b.calls[i]
		for j := c.from; j < c.to; j++ {
			switch e := &b.entries[j]; {
			case !e.Made:
			case !c.ok || c.left || b.outcome != pending:
				l.refundLocked(e)
				e.Made = false
			case e.key.places:
				l.store.places.add(e.ID, e.Cost)
			}
		}
	}
	b.conclude(answered)
}

func (l *link) expire(b *batch) {
	defer l.release(b)
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.outcome == pending {
		l.strikeLocked(b)
	}
}

func (l *link) strikeLocked(b *batch) {
	// Batches that waited side by side are one strike.
	if b.awaited >= l.struck {
		l.strikes, l.struck = l.strikes+1, l.store.elapsed()
	}
	if l.strikes >= strikesAllowed {
		l.failLocked(fmt.Errorf("no answer within %v, %d times running", l.store.timeout, strikesAllowed))
	}
	b.conclude(unanswered)
}

func (l *link) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(err)
}

func (l *link) failLocked(err error) {
	if l.err != nil {
		return
	}
	l.err = err
	l.store.setDown(err)
	close(l.broken)
	if l.inFlight != nil {
		l.inFlight.conclude(unanswered)
	}
	for _, b := range l.queue {
		b.conclude(unanswered)
	}
	l.queue = nil
}

func (l *link) queued() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

// idle reports whether nothing is queued or being sent.
func (l *link) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.sending
}
