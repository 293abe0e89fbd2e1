package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// Adjust adds each positive cost to what its key has spent, and gives back each negative one.
// It does not wait for Redis, but this node's next call comes after it. In an outage a cost
// is added to the node's share, and nothing is given back.
func (s *Store) Adjust(charges []keytable.Charge) {
	for len(charges) > 0 {
		n, _ := periodsOf(charges)
		s.adjustRule(charges[:n])
		charges = charges[n:]
	}
}

func (s *Store) adjustRule(periods []keytable.Charge) {
	// The script takes a charge with no time for one of now, and gives back the latest spent.
	var room [2][maxPeriods]keytable.Charge
	added, credited := room[0][:0], room[1][:0]
	for i := range periods {
		c := &periods[i]
		plain := keytable.Charge{Limit: c.Limit, ID: c.ID, Group: c.Group, OnOutage: c.OnOutage, Role: keytable.Counted, Cost: max(c.Cost, 0)}
		added = append(added, plain)
		plain.Cost, plain.Made = -c.Cost, c.Cost < 0
		credited = append(credited, plain)
	}
	if s.Refund(credited); !slices.ContainsFunc(added, func(c keytable.Charge) bool { return c.Cost > 0 }) {
		return
	}
	if conn := s.usable(); conn == nil || !conn.queueAdjustment(added) {
		s.decideLocally(take, added)
	}
}

// queueAdjustment reports whether there was room for it.
func (conn *connection) queueAdjustment(periods []keytable.Charge) bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	b := conn.openBatchLocked(len(periods), conn.store.elapsed())
	if b != nil {
		b.add(&conn.store.limits, adjust, periods)
		for i := range periods {
			conn.store.refusals.forget(periods[i].ID, conn.store.elapsed())
		}
		conn.wakeLocked()
	}
	return b != nil
}

// Reset gives back all that the charges' keys have spent. When it returns nil, every node that
// reaches Redis finds them unspent.
func (s *Store) Reset(ctx context.Context, charges []keytable.Charge) error {
	conn := s.usable()
	if conn == nil {
		return errors.New("the shared quota was not reset, since Redis is out of reach")
	}
	// What this node has queued must not come after the reset.
	conn.ask(ctx, peek, charges, s.elapsed())
	place, client := s.placement.Load(), conn.sender.client
	var deletions rueidis.Commands
	for rest := charges; len(rest) > 0; {
		n, id := periodsOf(rest)
		// The caller would inherit again from a predecessor's key.
		for _, namespace := range append([]string{place.namespace(id.Counter)}, place.inherited[id.Counter]...) {
			deletions = append(deletions, client.B().Del().Key(string(appendKey(nil, s.prefix, namespace, key{id: id}))).Build())
		}
		rest = rest[n:]
	}
	deleting, cancel := context.WithTimeout(ctx, s.backgroundTimeout())
	defer cancel()
	for _, result := range client.DoMulti(deleting, deletions...) {
		if err := result.Error(); err != nil {
			return fmt.Errorf("the shared quota may not have been reset: %s", s.address.describe(err))
		}
	}
	s.known.Clear(charges)
	for i := range charges {
		s.backup.forget(charges[i].ID)
	}
	// Nodes repeat a refusal for a while without asking Redis.
	select {
	case <-time.After(s.refusalLife):
	case <-ctx.Done():
	}
	return nil
}
