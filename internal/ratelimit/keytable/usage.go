package keytable

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Usage is what one key has spent of a [Quota], as a [Store] reads it from its server.
type Usage struct {
	// At is when it was counted or, for a fixed window, when that began.
	At time.Time
	// Counts[0] is the cost spent or in flight. A sliding window has a count
	// for each sub-window, from the one that is sliding out to the current one.
	Counts [QuotaSubWindows + 1]int
	// A bucket has also spent Part/Parts of one more token.
	Part, Parts int
	// Owed is a cost that a token bucket takes on as soon as it has room for the
	// call, unless that is after OwedUntil. It only puts off a refused call's retry.
	Owed      int
	OwedUntil time.Time
}

// Answer sets c's Result and Reset as [Table.PeekAt] would for a key that has
// spent u of q. It ignores c's own Quota.
func (q *Limit) Answer(now time.Time, u *Usage, c *Charge) {
	a, at := account{detail: &detail{limit: q}}, ratelimit.Instant(now.UnixNano())
	a.restore(u)
	c.Result = a.answerAsIs(at, c)
	if !c.Result.OK && u.Owed > 0 {
		due := carryOver{u.Owed, ratelimit.Instant(u.OwedUntil.UnixNano())}
		c.Result.RetryAfter = max(c.Result.RetryAfter, due.delay(&q.token, a.state, at, c.Cost))
	}
	c.Reset = a.untilUnused(at)
}

// RestoreAt sets what a key has spent of q. It does nothing if the key is new
// and the table is full of keys that it may not drop.
func (t *Table) RestoreAt(now time.Time, id ID, q *Limit, u *Usage) {
	t.update(t.clock.At(now), t.accountID(id), q, nil, func(a *account, _ bool) {
		if a.detail.limit != q {
			a.open(q)
		}
		a.restore(u)
	})
}

func (a *account) restore(u *Usage) {
	at := ratelimit.Instant(u.At.UnixNano())
	switch q := a.detail.limit; {
	case q.spec.Algorithm.IsBucket():
		r := q.rate()
		part := ratelimit.Mul(uint64(u.Part), r.PerToken).DivUp(uint64(max(u.Parts, 1)))
		a.state = ratelimit.Level{Spent: r.Units(u.Counts[0]).Add(ratelimit.Wide(uint64(part))), At: at}
	case q.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		t := a.windowCounts(new(windowCounts))
		*t = windowCounts{ratelimit.SlidingPosition{At: at, Index: q.sliding.IndexOf(at)}, u.Counts}
		for _, n := range u.Counts[1:] {
			t.Inside += n
		}
		a.setWindowCounts(t)
	default:
		a.state = ratelimit.Level{Spent: ratelimit.Wide(uint64(u.Counts[0])), At: at}
	}
}
