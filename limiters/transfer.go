package limiters

// This file moves an account from one quota to another, with what it has spent.

// catchUp applies the replacements of a's quota, each as of its own time.
func (a *account) catchUp() {
	for {
		old := a.terms.quota
		r := old.replacement.Load()
		if r == nil {
			return
		}
		a.moveTo(r.by, r.at)
		// A smaller bucket keeps the tokens that fit, as with SetRate.
		if old.spec.Algorithm == TokenBucketAlgorithm && r.by.spec.Algorithm == TokenBucketAlgorithm {
			a.level.spent = a.level.spent.sub(r.by.token.grains(max(old.spec.Burst-r.by.spec.Burst, 0)))
		}
	}
}

// enter brings a under q for a call of the given cost, or refuses the call.
//
// What a key spent from a fast bucket could take a slow one days to restore. So
// the key stays with the fast one until it has room in the slow one.
func (a *account) enter(q *Quota, now instant, cost int) (refusal Result, entered bool) {
	a.catchUp()
	from := a.terms.quota
	if from == q {
		return Result{}, true
	}
	if from.spec.Algorithm == TokenBucketAlgorithm && q.spec.Algorithm == TokenBucketAlgorithm && from.rate().fasterThan(q.rate()) {
		meanwhile := tokenRule{rate: from.rate(), burst: q.spec.Burst, capacity: from.token.grains(q.spec.Burst)}
		if r := meanwhile.decide(&a.level, now, cost); !r.OK {
			return r, false
		}
	}
	a.moveTo(q, now)
	return Result{}, true
}

func (a *account) moveTo(q *Quota, now instant) {
	from := a.terms.quota
	left := a.decide(now, 0).Remaining
	switch algorithm := q.spec.Algorithm; {
	case algorithm == from.spec.Algorithm && algorithm.IsBucket():
		a.level.convert(from.rate(), q.rate())
		a.terms = &q.common
	case algorithm != from.spec.Algorithm || q.spec.Period != from.spec.Period:
		spent := min(max(from.size()-left, 0), q.size())
		a.open(q, nil)
		a.decide(now, 0)
		a.charge(spent)
	case algorithm == SlidingWindowAlgorithm:
		a.terms.quota = q
	default:
		a.terms = &q.common
	}
}
