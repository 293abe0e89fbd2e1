package pace

import "time"

const (
	// firstStall is how long calls may hold every slot before one more is tried. They may be
	// streams that the server does not count.
	firstStall = 5 * time.Second
	// A cap refuses probes. After mostSurprises runs in a row have ended in other refusals, something else is at work.
	mostSurprises = 4
)

// concurrencyLimit follows a cap on calls at once. It probes for one slot more after
// every callsPerRefusal calls, and for another at once if that succeeds.
type concurrencyLimit struct {
	// suspected is the calls that were in flight at the last refusal.
	suspected int

	limit int
	// probing says that one slot more is being tried.
	probing bool
	// untilProbe counts down the calls accepted while others waited.
	untilProbe int
	// proven says that a probe has been refused where it should be.
	proven    bool
	surprises int

	lastTurn, stall time.Duration
}

// explains reports whether a refusal looks like a cap's, and if so starts from that. A cap
// refuses the first call that exceeds it, and does so at the same number each time.
func (c *concurrencyLimit) explains(r refusal, peakAccepted int) bool {
	limit, before := r.concurrency-1, c.suspected
	if c.suspected = limit; limit == 0 || r.others == 0 || peakAccepted > limit || limit != before {
		return false
	}
	*c = concurrencyLimit{suspected: limit, limit: limit, untilProbe: callsPerRefusal, lastTurn: r.now, stall: firstStall}
	return true
}

func (c *concurrencyLimit) slots() int {
	if c.probing {
		return c.limit + 1
	}
	return c.limit
}

func (c *concurrencyLimit) opensAt(turns int) time.Duration {
	if turns < c.slots() {
		return 0
	}
	return c.lastTurn + c.stall
}

func (c *concurrencyLimit) take(at time.Duration, turns int) {
	if c.lastTurn = at; turns >= c.slots() {
		c.limit, c.probing, c.stall = turns, true, min(2*c.stall, LongestWait)
	}
}

func (c *concurrencyLimit) accept(a attempt) {
	if c.probing && a.concurrency > c.limit {
		c.limit++
	} else if !c.probing && a.pressed {
		c.untilProbe--
		c.probing = c.untilProbe <= 0
	}
}

// refused reports whether a cap still explains the server's refusals.
func (c *concurrencyLimit) refused(r refusal, ended run) bool {
	// A probe and the call sent with it may arrive in either order.
	wasProbe := c.probing && r.concurrency >= c.limit
	// After a whole round of calls was accepted, one refusal may be chance. A lower cap soon refuses again.
	if !wasProbe && ended.accepted <= c.limit {
		c.limit = min(c.limit, r.concurrency) - 1
	}
	if c.probing && c.limit == c.suspected {
		c.proven, c.surprises = true, 0
	} else if ended.accepted > 0 {
		c.surprises++
	}
	c.probing, c.untilProbe, c.suspected = false, callsPerRefusal, c.limit
	return c.limit > 0 && r.others > 0 && c.proven && c.surprises < mostSurprises
}
