// Package redisstore counts quotas in Redis or Valkey, so that many processes
// share them. Give a [Store] to adaptive.WithStore, and mark rules as shared.
//
// A script in Redis decides each call, on Redis's clock, and gives the answers that a local
// rule would. Concurrent calls share a round trip. While Redis is out of reach each node
// enforces its share of a quota by itself, and afterwards adds what it admitted to Redis.
// docs/cluster.md says what holds in each failure.
package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Store keeps shared quotas on one server, a Sentinel set or a Cluster. It is safe for
// concurrent use. Its methods other than Status and Close are for the limiter to call.
type Store struct {
	settings
	address         address
	script          script
	heartbeatScript *rueidis.Lua

	limits   limitCache
	refusals refusalCache
	slots    heldSlots
	unsynced unsyncedUsage
	backup   backup
	// known has what each key had spent when Redis last said, and what the local fallback has
	// charged since.
	known *keytable.Table
	// fallbackMu lets unsynced see calls in the order in which known has counted them.
	fallbackMu sync.Mutex

	member    membership
	policy    atomic.Pointer[sharedPolicy]
	placement atomic.Pointer[placement]
	// unplaced says that the placement may not be the policy's, so Redis must not be charged.
	unplaced atomic.Bool
	// epoch is that of Redis's data at the last heartbeat. forgotten says that Redis may have
	// lost some, and has yet to be sent the backup.
	epoch     atomic.Pointer[epoch]
	forgotten atomic.Bool
	// saved is what the state file has.
	saved savedNode

	// conn is nil while Redis is out of reach.
	conn atomic.Pointer[connection]
	// sharded says that keys lie in different hash slots, so that each needs a run of its own.
	sharded atomic.Bool
	// clockOffset is Redis's clock less elapsed, in nanoseconds.
	clockOffset atomic.Int64
	nodes       atomic.Int64
	fallbacks   atomic.Uint64

	mu      sync.Mutex
	failure error
	outages uint64

	closing   chan struct{}
	closeOnce sync.Once
	running   sync.WaitGroup
}

var _ keytable.Store = (*Store)(nil)

// Open returns a Store for the server at a URL:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB]      one server, or any server of a Cluster
//	redis://HOST:26379?master_set=NAME&addr=HOST2:26379    Sentinel
//	rediss://…                                    either, with TLS
//
// With the parameter nodes=N, a Store that starts in an outage takes itself for one of N.
//
// It waits up to a second, or the timeout if that is longer, for the first
// answer. Its only errors are a bad URL or option: if Redis is down, the Store
// starts in an outage. Call [Store.Close] when done.
func Open(url string, options ...Option) (*Store, error) {
	s := &Store{closing: make(chan struct{}), slots: heldSlots{byID: map[keytable.ID]slotCount{}}}
	var err error
	if s.settings, err = newSettings(options); err != nil {
		return nil, err
	}
	if s.address, err = parseAddress(url, &s.settings); err != nil {
		return nil, err
	}
	if s.known, err = keytable.New(s.maxKeys); err != nil {
		return nil, err
	}
	var node [8]byte
	rand.Read(node[:])
	s.script, s.heartbeatScript = newScript(s.source, string(node[:])), rueidis.NewLuaScript(heartbeatSource)
	s.nodes.Store(int64(s.address.nodes))
	s.unsynced.most = min(s.maxKeys, maxUnsyncedKeys)
	s.backup = backup{most: min(s.maxKeys, maxBackupKeys), positions: map[keytable.ID]int{}}
	s.member.registryScript, s.member.liveScript = rueidis.NewLuaScript(registrySource), rueidis.NewLuaScript(liveSource)
	if s.placement.Store(&placement{nodesKey: nodesKey(s.prefix, noService)}); s.named {
		s.placement.Store(&placement{nodesKey: nodesKey(s.prefix, "")})
	}
	s.setClock(time.Now(), s.elapsed())
	s.failure = errors.New("no answer yet")

	tried := make(chan struct{})
	s.running.Go(func() { s.supervise(tried) })
	select {
	case <-tried:
	case <-time.After(max(s.timeout, time.Second)):
	}
	return s, nil
}

// Close sends the refunds that are queued, and ends the Store's connections and
// goroutines. Later calls are decided as in an outage.
func (s *Store) Close() {
	s.closeOnce.Do(func() { close(s.closing) })
	s.running.Wait()
}

// Take makes all the charges, or none if an Enforced one has no room. It waits
// for Redis no longer than the timeout, and then decides by each charge's
// OnOutage. If ctx ends first it refuses the call; it may take [DefaultTimeout]
// to notice a cancellation.
//
// Neighbouring charges with one Group and KeyHash are the periods of one rule. They are stored
// together and found by period, so every call must name them all.
func (s *Store) Take(ctx context.Context, charges []keytable.Charge) bool {
	return s.decide(ctx, take, charges)
}

// Peek answers as Take would, and makes no charge.
func (s *Store) Peek(ctx context.Context, charges []keytable.Charge) bool {
	return s.decide(ctx, peek, charges)
}

// Recall answers as Peek would, from what this node last heard and without asking Redis.
func (s *Store) Recall(charges []keytable.Charge) {
	if s.usable() == nil {
		s.decideLocally(peek, charges)
		return
	}
	now := s.clockAt(s.elapsed())
	for i := range charges {
		s.recall(&charges[i], now)
	}
}

func (s *Store) recall(c *keytable.Charge, now time.Time) {
	limit := s.limits.of(c.Limit.Spec()).local
	if isConcurrency(*c) {
		usage := keytable.Usage{At: now}
		usage.Counts[0], c.Made = s.slots.lastHeard(c.ID, s.elapsed()), false
		limit.Answer(now, &usage, c)
		return
	}
	trial := [1]keytable.Charge{{Limit: limit, ID: c.ID, Cost: c.Cost, Margin: c.Margin, Ahead: c.Ahead, Role: c.Role}}
	s.known.PeekAt(now, trial[:])
	if c.Result, c.Reset, c.Made = trial[0].Result, trial[0].Reset, false; trial[0].Overflowed {
		c.Result, c.Reset = ratelimit.Result{OK: true}, 0
	}
}

func (s *Store) decide(ctx context.Context, what action, charges []keytable.Charge) bool {
	conn, elapsed := s.usable(), s.elapsed()
	switch {
	case len(charges) == 0:
		return true
	case conn == nil:
		return s.decideLocally(what, charges)
	case what == take && s.refuseAgain(charges, elapsed):
		return false
	}
	switch ok, outcome := conn.ask(ctx, what, charges, elapsed); outcome {
	case answered:
		return ok
	case unanswered:
		return s.decideLocally(what, charges)
	}
	if charges[0].DeadlineFallback && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return s.decideLocally(what, charges)
	}
	// The local fallback would let any caller with a short deadline get round the quota.
	for i := range charges {
		c := &charges[i]
		c.Result, c.Reset, c.Made = ratelimit.Result{RetryAfter: s.timeout}, s.timeout, false
	}
	return false
}

// Refund gives back the charges that are Made, and clears that mark. It does not
// wait for Redis. In an outage, what Redis charged to a bucket or window stays spent.
func (s *Store) Refund(charges []keytable.Charge) {
	var room [maxPeriods]entry
	for i, e := range appendEntries(room[:0], &s.limits, refund, charges) {
		if e.Made {
			s.refund(&e)
			charges[i].Made = false
		}
	}
}

func (s *Store) refund(e *entry) {
	if e.key.concurrency {
		s.slots.add(e.ID, -e.Cost)
	} else if e.Receipt.Weight > 0 {
		s.refundShare(e)
		return
	}
	if conn := s.usable(); conn != nil {
		conn.queueRefunds(*e)
	}
}

// Status returns the Store's state. It holds no password.
func (s *Store) Status() keytable.StoreStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := keytable.StoreStatus{
		Address: s.address.name, Up: s.failure == nil, Nodes: int(s.nodes.Load()),
		Outages: s.outages, DecidedAlone: s.fallbacks.Load(),
	}
	if s.failure != nil {
		status.Error = s.address.describe(s.failure)
	}
	return status
}

// usable returns the connection, or nil if calls must go to the local fallback.
func (s *Store) usable() *connection {
	if s.unplaced.Load() {
		return nil
	}
	return s.conn.Load()
}

func (s *Store) setUp(conn *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = nil
	s.conn.Store(conn)
}

func (s *Store) setDown(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn.Swap(nil) != nil && !errors.Is(cause, errClosed) {
		s.outages++
	}
	s.failure = cause
}

// setClock notes Redis's time in the answer to something sent at the given time.
// The estimate errs late, so a refusal is never repeated past its end.
func (s *Store) setClock(redis time.Time, sent time.Duration) {
	s.clockOffset.Store(redis.UnixNano() - int64(sent))
}

// clockAt estimates Redis's clock.
func (s *Store) clockAt(elapsed time.Duration) time.Time {
	return time.Unix(0, s.clockOffset.Load()+int64(elapsed))
}
