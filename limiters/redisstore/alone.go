package redisstore

import (
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// This file decides calls without Redis. A node gets its share of what it last
// knew to be left by counting each cost once for every node.

// outageRetryAfter is a guess: Redis may be back at any moment.
const outageRetryAfter = time.Second

func weigh(cost, nodes int) int { return min(max(cost, -1), (maxCount+1)/nodes+1) * nodes }

// shareOf returns the charge that stands for c in a quota that so many nodes
// divide. A cost above the share needs the whole quota, so it can still pass.
func shareOf(c *keytable.Charge, t *terms, nodes int) keytable.Charge {
	share := keytable.Charge{Limit: t.quota, ID: c.ID, Cost: weigh(c.Cost, nodes), Ahead: weigh(c.Ahead, nodes), Role: c.Role, DryRun: c.DryRun}
	if most := t.largestCost(); c.Cost <= most {
		share.Cost = min(share.Cost, most)
	}
	return share
}

func adopt(c, share *keytable.Charge, nodes int) {
	c.Result, c.Reset, c.Made, c.Receipt = share.Result, share.Reset, share.Made, share.Receipt
	c.Result.Remaining /= nodes
	c.Receipt.Weight = nodes
}

func isPlace(c keytable.Charge) bool {
	return c.Limit.Spec().Algorithm == ratelimit.ConcurrencyAlgorithm
}

func inTable(c *keytable.Charge) bool { return c.OnOutage == keytable.EnforceShare && !isPlace(*c) }

func (s *Store) decideAlone(what action, charges []keytable.Charge) (ok bool) {
	if what == take {
		s.decidedAlone.Add(1)
		s.takingAlone.Lock()
		defer s.takingAlone.Unlock()
	}
	if slices.ContainsFunc(charges, isPlace) {
		s.places.mu.Lock()
		defer s.places.mu.Unlock()
	}
	nodes, elapsed := int(s.nodes.Load()), s.elapsed()
	now := s.clockAt(elapsed)
	var room [8]keytable.Charge
	shares := room[:0]
	ok = true
	for i := range charges {
		c := &charges[i]
		t := s.terms.of(c.Limit.Spec())
		if inTable(c) {
			shares = append(shares, shareOf(c, t, nodes))
			continue
		}
		usage := keytable.Usage{At: now}
		c.Made, c.Receipt = false, keytable.Receipt{}
		switch c.OnOutage {
		case keytable.EnforceShare:
			share := shareOf(c, t, nodes)
			usage.Counts[0] = s.places.inUseLocked(c.ID, nodes, elapsed)
			t.quota.Answer(now, &usage, &share)
			adopt(c, &share, nodes)
		case keytable.AllowAll:
			// Those ahead may sleep on until the turn that Redis foretold.
			first := keytable.Charge{Cost: c.Cost, Role: c.Role}
			t.quota.Answer(now, &usage, &first)
			c.Result, c.Reset = first.Result, first.Reset
		default:
			if t.quota.Answer(now, &usage, c); c.Result.OK {
				c.Result, c.Reset = ratelimit.Result{RetryAfter: outageRetryAfter}, outageRetryAfter
			}
		}
		ok = ok && (c.Result.OK || c.Role != keytable.Enforced)
	}

	if ok && what == take {
		ok = s.known.TakeAt(now, shares)
	} else {
		ok = s.known.PeekAt(now, shares) && ok
	}
	for i := range charges {
		switch c := &charges[i]; {
		case inTable(c):
			adopt(c, &shares[0], nodes)
			// What did not fit in the whole quota is owed, which keeps a bucket to its share of the rate.
			if owed := weigh(c.Cost, nodes) - shares[0].Cost; c.Made && owed > 0 {
				shares[0].Cost, shares[0].Role = owed, keytable.Counted
				s.known.TakeAt(now, shares[:1])
				c.Reset = shares[0].Reset
			}
			shares = shares[1:]
		case isPlace(*c) && ok && what == take && c.Result.OK && c.Cost > 0 && !c.DryRun:
			c.Made = true
			s.places.addLocked(c.ID, c.Cost)
		}
	}
	for rest := charges; ok && what == take && len(rest) > 0; {
		n, id := periodsOf(rest)
		if inTable(&rest[0]) && slices.ContainsFunc(rest[:n], func(c keytable.Charge) bool { return c.Made }) {
			s.arrears.add(id, rest[:n], now, s.link.Load() == nil)
		}
		rest = rest[n:]
	}
	return ok
}

func (s *Store) refundShare(e *entry) {
	share := [1]keytable.Charge{e.Charge}
	share[0].Cost = weigh(e.Cost, e.Receipt.Weight)
	s.known.Refund(share[:])
	s.arrears.forgive(e)
}
