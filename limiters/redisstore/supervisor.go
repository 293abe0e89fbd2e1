package redisstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// handover is how long a node stays on its local fallback once Redis is back. By then every
	// node has sent its unsynced usage, so none is offered what another has spent.
	handover = heartbeatEvery * 3 / 2
	// sweepParts makes a round of the known keys take 16 s.
	sweepParts = 32
	// closeTimeout bounds the wait to send the last refunds.
	closeTimeout = time.Second
	pollEvery    = 200 * time.Microsecond
)

var errClosed = errors.New("the store is closed")

// supervisor is the goroutine that connects to Redis, sends heartbeats, and connects again
// after a failure.
type supervisor struct {
	*Store
	ticker *time.Ticker
	// members is a Cluster's servers as last known, any of which can describe it.
	members []string
	// failedKey lies on the server of a Cluster that must answer before an outage ends.
	failedKey string
}

// supervise runs until the store is closed. It closes tried after the first attempt to
// connect.
func (s *Store) supervise(tried chan struct{}) {
	sv := supervisor{Store: s, ticker: time.NewTicker(heartbeatEvery)}
	defer sv.ticker.Stop()
	defer s.setDown(errClosed)
	for first := true; ; first = false {
		if conn, err := sv.connect(first); err == nil {
			sv.use(conn, tried)
		} else if s.setDown(err); first {
			sv.logOutage()
			close(tried)
		}
		tried = nil
		if !sv.tick(nil) {
			return
		}
	}
}

func (sv *supervisor) logOutage() {
	status := sv.Status()
	sv.logger.Warn("Redis is out of reach, so this node decides alone", "address", status.Address, "nodes", status.Nodes, "error", status.Error)
}

// tick waits until the next heartbeat is due, and frees idle keys. It returns false if the
// store is closed or the connection breaks first.
func (sv *supervisor) tick(broken <-chan struct{}) bool {
	select {
	case <-sv.closing:
		return false
	case <-broken:
		return false
	case <-sv.ticker.C:
		now := sv.clockAt(sv.elapsed())
		sv.known.SweepAt(now, sweepParts)
		sv.unsynced.sweep(now)
		return true
	}
}

// connect starts from nothing, so that it finds whichever server now has the address or the role.
func (sv *supervisor) connect(first bool) (*connection, error) {
	option := sv.address.client
	option.InitAddress = slices.Compact(slices.Sorted(slices.Values(slices.Concat(option.InitAddress, sv.members))))
	sockets := new(socketWatch)
	client, err := rueidis.NewClient(sockets.watch(option))
	if err != nil {
		return nil, err
	}
	if client.Mode() == rueidis.ClientModeCluster {
		sv.sharded.Store(true)
	}
	conn := newConnection(sv.Store, client, sockets)
	if !first {
		conn.nodesKnownAt = sv.elapsed() + nodeLife
	}
	if err = sv.probe(conn); err == nil && !sv.named {
		conn.hasRedisClock = !conn.sender.ownClock
		if conn.registry, err = rueidis.NewClient(option); err == nil {
			err = sv.join(conn.ctx, conn)
		}
	}
	if err == nil {
		err = sv.restore(conn)
	}
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// restore sends the backup if Redis may have lost data. Each key ends with the most that any
// node knew it to have spent.
func (sv *supervisor) restore(conn *connection) error {
	if !sv.forgotten.Load() {
		return nil
	}
	values, place := sv.backup.values(sv.clockAt(sv.elapsed())), sv.placement.Load()
	for ids := range slices.Chunk(slices.Collect(maps.Keys(values)), batchEntries) {
		runs := make([]*run, len(ids))
		for i, id := range ids {
			runs[i] = &run{keys: []string{string(appendKey(nil, sv.prefix, place.namespace(id.Counter), key{id: id}))}, backup: values[id]}
		}
		if _, err := conn.sender.execute(conn.deadline.in(sv.backgroundTimeout()), runs, sv.elapsed()); err != nil {
			return err
		}
	}
	// Unsynced usage adds to a key, so it must come after every node's backup.
	if !sv.pause(conn) {
		return errClosed
	}
	sv.forgotten.Store(false)
	return nil
}

// probe checks that Redis takes writes and runs the script, and does so in time.
func (sv *supervisor) probe(conn *connection) error {
	ctx, cancel := context.WithTimeout(context.Background(), sv.backgroundTimeout())
	defer cancel()
	if err := sv.heartbeat(ctx, conn); err != nil && !errors.Is(err, errDataLost) {
		return err
	}
	name := sv.prefix + formatVersion + "probe"
	if sv.failedKey != "" {
		name += besideKey(sv.failedKey)
	}
	e := entry{
		Charge: keytable.Charge{Cost: 1, Role: keytable.Counted},
		stored: sv.limits.of(ratelimit.Spec{Algorithm: ratelimit.FixedWindowAlgorithm, Limit: 1, Period: time.Second}),
		inCall: 1, inValue: 1, periods: 1,
	}
	r := &run{keys: []string{name}, entries: appendEntry(nil, &e, 1, true, 0)}
	r.entries[finalFlag] = 1
	var took time.Duration
	for range timeoutsPerOutage {
		sent := sv.elapsed()
		if _, err := conn.sender.execute(ctx, []*run{r}, sent); err != nil {
			return err
		}
		if took = sv.elapsed() - sent; took <= sv.timeout {
			return nil
		}
	}
	return fmt.Errorf("an answer takes %v, and the timeout is %v", took.Round(time.Millisecond/10), sv.timeout)
}

// use keeps a connection alive until it breaks or the store is closed. tried is nil after an
// outage.
func (sv *supervisor) use(conn *connection, tried chan struct{}) {
	var serving sync.WaitGroup
	serving.Go(conn.serve)
	if !sv.named {
		serving.Go(func() { sv.followRegistry(conn) })
	}
	opened := (tried != nil || sv.handOver(conn)) && conn.open()
	if opened {
		sv.logger.Info("sharing quotas through Redis", "address", sv.address.name, "nodes", sv.nodes.Load())
	}
	if tried != nil {
		close(tried)
	}
	sv.renew(conn, 0)
	for opened && sv.tick(conn.ctx.Done()) {
		conn.queueHeartbeat()
		sv.renew(conn, renewalEvery)
	}
	select {
	case <-conn.ctx.Done():
		if opened {
			sv.logOutage()
		}
	default:
		sv.leave(conn)
	}
	client := conn.sender.client
	if client.Mode() == rueidis.ClientModeCluster {
		sv.members = slices.Collect(maps.Keys(client.Nodes()))
	}
	conn.close()
	serving.Wait()
	if sv.sharded.Load() {
		// The epoch shows only whether its own shard has lost its data.
		if sv.forgotten.Store(true); conn.idle() {
			sv.failedKey = conn.sender.failedKey
		}
	}
}

// handOver tells Redis what this node holds and has spent, and gives the others time to.
func (sv *supervisor) handOver(conn *connection) (done bool) {
	sv.renew(conn, 0)
	conn.queueHeartbeat()
	return sv.pause(conn)
}

// pause gives every other node the time to connect.
func (sv *supervisor) pause(conn *connection) (done bool) {
	select {
	case <-sv.closing:
	case <-conn.ctx.Done():
	case <-time.After(handover):
		return true
	}
	return false
}

// renew reports this node's slots wherever Redis last confirmed them at least so long ago.
func (sv *supervisor) renew(conn *connection, after time.Duration) {
	// A report of slots does not depend on the limit.
	t := sv.limits.of(ratelimit.Spec{Algorithm: ratelimit.ConcurrencyAlgorithm})
	for ids := range slices.Chunk(sv.slots.due(sv.elapsed(), after), batchEntries) {
		reports := make([]entry, len(ids))
		for i, id := range ids {
			reports[i] = entry{Charge: keytable.Charge{ID: id}, stored: t, key: key{id, true}, inCall: 1, inValue: 1, periods: 1}
		}
		// Callers must not have to queue behind all of them.
		for conn.queued() > 1 {
			time.Sleep(pollEvery)
		}
		conn.queueRefunds(reports...)
	}
}

// leave sends what is queued and the unsynced usage, and takes this node off the count.
func (sv *supervisor) leave(conn *connection) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	conn.flush(ctx)
	conn.fail(errClosed)
	_ = sv.leaveCount(ctx, conn.sender.client) // if this fails the node drops out after nodeLife
}
