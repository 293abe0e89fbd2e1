package redisstore

import (
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// This file is the local fallback, which decides calls without Redis. A node gets its share of
// what it last knew to be left by counting each cost once for every node.

// outageRetryAfter is a guess: Redis may be back at any moment.
const outageRetryAfter = time.Second

// timesNodes multiplies a cost, which it first bounds so that the product cannot overflow.
func timesNodes(cost, nodes int) int { return min(max(cost, -1), (maxCount+1)/nodes+1) * nodes }

// shareOf returns the charge that stands for c in a quota that so many nodes
// divide. A cost above the share needs the whole quota, so it can still pass.
func shareOf(c *keytable.Charge, t *storedLimit, nodes int) keytable.Charge {
	share := keytable.Charge{Limit: t.local, ID: c.ID, Cost: timesNodes(c.Need(), nodes), Ahead: timesNodes(c.Ahead, nodes), Role: c.Role, DryRun: c.DryRun}
	if most := t.largestCost(); c.Need() <= most {
		share.Cost = min(share.Cost, most)
	}
	return share
}

// copyResult gives c the answer that its share got.
func copyResult(c, share *keytable.Charge, nodes int) {
	c.Result, c.Reset, c.Made, c.Receipt = share.Result, share.Reset, share.Made, share.Receipt
	c.Result.Remaining /= nodes
	c.Receipt.Weight = nodes
}

func isConcurrency(c keytable.Charge) bool {
	return c.Limit.Spec().Algorithm == ratelimit.ConcurrencyAlgorithm
}

// inTable reports whether the fallback counts c in the table of known keys.
func inTable(c *keytable.Charge) bool {
	return c.OnOutage == keytable.EnforceShare && !isConcurrency(*c)
}

func (s *Store) decideLocally(what action, charges []keytable.Charge) (ok bool) {
	if what == take {
		s.fallbacks.Add(1)
		s.fallbackMu.Lock()
		defer s.fallbackMu.Unlock()
	}
	if slices.ContainsFunc(charges, isConcurrency) {
		s.slots.mu.Lock()
		defer s.slots.mu.Unlock()
	}
	nodes, elapsed := int(s.nodes.Load()), s.elapsed()
	now := s.clockAt(elapsed)
	var room [8]keytable.Charge
	shares := room[:0]
	ok = true
	for i := range charges {
		c := &charges[i]
		t := s.limits.of(c.Limit.Spec())
		if inTable(c) {
			shares = append(shares, shareOf(c, t, nodes))
			continue
		}
		usage := keytable.Usage{At: now}
		c.Made, c.Receipt = false, keytable.Receipt{}
		switch c.OnOutage {
		case keytable.EnforceShare:
			share := shareOf(c, t, nodes)
			usage.Counts[0] = s.slots.inUseLocked(c.ID, nodes, elapsed)
			t.local.Answer(now, &usage, &share)
			copyResult(c, &share, nodes)
		case keytable.AllowAll:
			// Ahead is left out: the calls in the queue may sleep on until the turn that Redis
			// gave them.
			first := keytable.Charge{Cost: c.Need(), Role: c.Role}
			t.local.Answer(now, &usage, &first)
			c.Result, c.Reset = first.Result, first.Reset
		default:
			if t.local.Answer(now, &usage, c); c.Result.OK {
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
			copyResult(c, &shares[0], nodes)
			// shareOf capped the cost, and left out its margin. The rest is charged too, which keeps a bucket to its share
			// of the rate.
			if excess := timesNodes(c.Cost, nodes) - shares[0].Cost; c.Made && excess > 0 {
				shares[0].Cost, shares[0].Role = excess, keytable.Counted
				s.known.TakeAt(now, shares[:1])
				c.Reset = shares[0].Reset
			}
			shares = shares[1:]
		case isConcurrency(*c) && ok && what == take && c.Result.OK && c.Cost > 0 && !c.DryRun:
			c.Made = true
			s.slots.addLocked(c.ID, c.Cost)
		}
	}
	for rest := charges; ok && what == take && len(rest) > 0; {
		n, id := periodsOf(rest)
		if inTable(&rest[0]) && slices.ContainsFunc(rest[:n], func(c keytable.Charge) bool { return c.Made }) {
			s.unsynced.add(id, rest[:n], now, s.usable() == nil)
		}
		rest = rest[n:]
	}
	return ok
}

func (s *Store) refundShare(e *entry) {
	share := [1]keytable.Charge{e.Charge}
	share[0].Cost = timesNodes(e.Cost, e.Receipt.Weight)
	s.known.Refund(share[:])
	s.unsynced.refund(e)
}
