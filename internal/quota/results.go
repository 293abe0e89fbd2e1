package quota

import "sync/atomic"

// RuleStatus counts the calls that met a rule's limit, since a rule of that name
// was first loaded. In observe mode it counts what would have happened.
type RuleStatus struct {
	Name string `json:"name"`
	// Passed counts the calls that had room in this rule and in every other.
	Passed   uint64 `json:"passed"`
	Refused  uint64 `json:"refused"`
	Degraded uint64 `json:"degraded"`
	// Shadowed counts the calls that passed only because the rule shadows.
	Shadowed uint64 `json:"shadowed"`
	// Waited counts the calls that queued, however they ended.
	Waited uint64 `json:"waited"`
}

// Status returns the counts of each rule, in the policy's order.
func (s *RuleSet) Status() []RuleStatus {
	all := make([]RuleStatus, len(s.rules))
	for i, r := range s.rules {
		total := r.results.total
		all[i] = RuleStatus{r.name, total(passed), total(refused), total(degraded), total(shadowed), total(waited)}
	}
	return all
}

// resultCounts counts what a rule decided, on several cache lines so that cores do
// not contend.
type resultCounts [8]struct {
	of [results]atomic.Uint64
	_  [64 - 8*results]byte
}

type result uint8

const (
	passed result = iota
	refused
	degraded
	shadowed
	waited
	results
)

func (c *resultCounts) total(of result) (total uint64) {
	for i := range c {
		total += c[i].of[of].Load()
	}
	return total
}

func (r *Reservation) count(it *item, of result) {
	counts := it.limit.rule.results
	counts[r.stripe%uint32(len(counts))].of[of].Add(1)
}
