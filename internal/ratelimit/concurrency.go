package ratelimit

// DecideConcurrency says what taking cost would give under a concurrency limit.
func DecideConcurrency(limit, inFlight, cost int) Result {
	left := max(limit-inFlight, 0)
	if result, ok := withoutWaiting(cost, left, limit); ok {
		return result
	}
	return Result{RetryAfter: Unknown, Remaining: left}
}
