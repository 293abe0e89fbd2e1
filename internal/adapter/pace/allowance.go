package pace

import "time"

// A server rounds its Reset up to this.
const resetPrecision = time.Second

// allowance is the calls that a server's RateLimit headers still permit. The zero allowance permits any.
type allowance struct {
	remaining int
	resetAt   time.Duration
	// guessed says that a reset has passed, and no answer has yet told of the new window.
	guessed bool
	// began is when the last reset passed. The answers to earlier calls are out of date.
	began time.Duration
	// lowest is the least that an answer has said to remain in this window. Answers come in any order.
	lowest int
	// full is the most that has been seen to remain, which a reset is taken to bring back.
	full int
	// wary says that a reset has brought back less, as a bucket's does. One call then goes first, to ask.
	wary bool
	// routine says that accepted calls tell of the quota too, and not only refusals.
	routine bool
	// resets counts those that have passed.
	resets int
	// limit is the Quota's.
	limit int
}

// governs reports whether the headers are enough to keep within the quota.
func (a *allowance) governs() bool { return a.routine && !a.isBucket() }

// isBucket reports a quota that is never half full, even in the window after a reset. It is a small token
// bucket, which refills long before its rounded Reset, so to wait for that would waste most of it.
func (a *allowance) isBucket() bool { return a.resets > 1 && 2*a.full < a.limit }

// opensAt returns when the next call may go.
func (a *allowance) opensAt() time.Duration {
	if a.remaining > 0 {
		return 0
	}
	return a.resetAt
}

func (a *allowance) spend(now time.Duration) {
	if a.governs() && now >= a.resetAt {
		a.remaining, a.resetAt, a.began, a.guessed = a.full, now+resetPrecision, now, true
		if a.resets++; a.wary {
			a.remaining = 1
		}
	}
	a.remaining--
}

// note takes the quota in the answer to a call. The server may have yet to count the others in flight.
func (a *allowance) note(answer Answer, sentAt time.Duration, others int, now time.Duration) {
	q := answer.Quota
	if answer.Kind == Accepted {
		a.routine, a.full, a.limit = q.Reset > 0, max(a.full, q.Remaining+1), q.Limit
	} else if q.isSpent() && a.resets > 0 && sentAt >= a.began {
		a.wary = true
	}
	switch {
	case sentAt < a.began:
	case answer.Kind == Accepted && !a.governs():
		a.remaining, a.resetAt = 0, 0
	case q.Reset > 0 && answer.RetryAfter <= 0: // Retry-After outranks the RateLimit headers
		resetAt := now + q.Reset
		// Of the rounded times that one window's answers give, the earliest is the truest.
		if !a.guessed && sentAt < a.resetAt {
			resetAt, q.Remaining = min(resetAt, a.resetAt), min(q.Remaining, a.lowest)
		}
		a.remaining, a.resetAt, a.lowest, a.guessed = q.Remaining-others, resetAt, q.Remaining, false
	}
}
