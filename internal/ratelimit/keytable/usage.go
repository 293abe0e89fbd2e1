package keytable

import (
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Usage is what one key has spent of a [Limit], as a [Store] reads it from its server.
type Usage struct {
	// At is when it was counted or, for a fixed window, when that began.
	At time.Time
	// Counts[0] is the cost spent or in flight. A sliding window has a count
	// for each sub-window, from the one that is sliding out to the current one.
	Counts [QuotaSubWindows + 1]int
	// A bucket has also spent Part/Parts of one more token. The window of a calendar lasts Part seconds.
	Part, Parts int
	// CarryOver is a cost that a token bucket takes on as soon as it has room for the call,
	// unless that is after CarryOverUntil. It only puts off a refused call's retry.
	CarryOver      int
	CarryOverUntil time.Time
}

// Answer sets c's Result and Reset as [Table.PeekAt] would for a key that has
// spent u of l. It ignores c's own Limit.
func (l *Limit) Answer(now time.Time, u *Usage, c *Charge) {
	a, at := account{detail: &detail{limit: l}}, ratelimit.Instant(now.UnixNano())
	a.restore(u)
	c.Result = a.answerAsIs(at, c)
	if !c.Result.OK && u.CarryOver > 0 {
		due := carryOver{u.CarryOver, ratelimit.Instant(u.CarryOverUntil.UnixNano())}
		c.Result.RetryAfter = max(c.Result.RetryAfter, due.delay(&l.token, a.state, at, c.Need()))
	}
	c.Reset = a.untilUnused(at)
}

// RestoreAt sets what a key has spent of l. It does nothing if the key is new
// and the table is full of keys that it may not drop.
func (t *Table) RestoreAt(now time.Time, id ID, l *Limit, u *Usage) {
	t.update(t.clock.At(now), t.accountID(id), l, nil, func(a *account, _ bool) {
		if a.detail.limit != l {
			a.open(l)
		}
		a.restore(u)
	})
}

func (a *account) restore(u *Usage) {
	at := ratelimit.Instant(u.At.UnixNano())
	switch l := a.detail.limit; {
	case l.spec.Algorithm.IsBucket():
		r := l.rate()
		part := ratelimit.Mul(uint64(u.Part), r.PerToken).DivUp(uint64(max(u.Parts, 1)))
		a.state = ratelimit.Level{Spent: r.Units(u.Counts[0]).Add(ratelimit.Wide(uint64(part))), At: at}
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		t := a.windowCounts(new(windowCounts))
		*t = windowCounts{ratelimit.SlidingPosition{At: at, Index: l.sliding.IndexOf(at)}, u.Counts}
		for _, n := range u.Counts[1:] {
			t.Inside += n
		}
		a.setWindowCounts(t)
	case l.spec.Algorithm == ratelimit.FixedWindowAlgorithm:
		a.state = ratelimit.Level{Spent: ratelimit.Uint128{Hi: uint64(u.Part) * uint64(time.Second), Lo: uint64(u.Counts[0])}, At: at}
	default:
		a.state = ratelimit.Level{Spent: ratelimit.Wide(uint64(u.Counts[0])), At: at}
	}
}
