package breaker

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// State is the position of a breaker.
type State uint8

// The states.
const (
	Closed   State = iota // calls pass
	Open                  // calls are refused
	HalfOpen              // a probe may pass
)

// String returns "closed", "open" or "half-open".
func (s State) String() string {
	if s > HalfOpen {
		return fmt.Sprintf("State(%d)", uint8(s))
	}
	return [...]string{"closed", "open", "half-open"}[s]
}

// MarshalText encodes the state by name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText decodes what MarshalText wrote.
func (s *State) UnmarshalText(text []byte) error {
	for state := Closed; state <= HalfOpen; state++ {
		if state.String() == string(text) {
			*s = state
			return nil
		}
	}
	return fmt.Errorf("breaker: state is %q; use closed, open or half-open", text)
}

// Status describes a resource that is open or half-open.
type Status struct {
	Resource   string        `json:"resource"` // the first 256 bytes of its name
	State      State         `json:"state"`
	AllKeys    bool          `json:"all_keys"`       // whether every key is refused
	Keys       int           `json:"keys"`           // how many keys have an open breaker of their own
	RetryAfter time.Duration `json:"retry_after_ns"` // until it is half-open
}

// Tripped lists the resources that are open or half-open for any key, by name.
func (s *Set) Tripped() []Status {
	now := s.now()
	var tripped []Status
	s.each(func(res *resourceState) bool {
		if len(res.opened) == 0 {
			return true
		}
		status := Status{
			Resource:   string(res.name),
			State:      res.state(now),
			AllKeys:    res.breakerOf(noKey) != nil,
			Keys:       len(res.opened),
			RetryAfter: max(res.openUntil()-now, 0),
		}
		if status.AllKeys {
			status.Keys--
		}
		tripped = append(tripped, status)
		return true
	})
	slices.SortFunc(tripped, func(a, b Status) int { return strings.Compare(a.Resource, b.Resource) })
	return tripped
}

// State returns the state of resource's breaker, which may concern only some keys.
func (s *Set) State(resource string) State {
	id := s.hash(resource)
	r := s.table.row(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if res := r.find(id); res != nil {
		return res.state(s.now())
	}
	return Closed
}

// RetryAfter is what [Set.Allow] would return for it, or 0 if the call would be
// admitted. It takes no probe, and starts to track no resource.
func (s *Set) RetryAfter(resource, key string) time.Duration {
	id, caller := s.hash(resource), keyID(s.hash(key))
	r := s.table.row(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	res := r.find(id)
	if res == nil || res.breakerFor(caller) == nil {
		return 0
	}
	now, b := s.now(), res.breakerFor(caller)
	if openUntil, _ := res.deadlines.Load().check(caller); openUntil > now {
		return openUntil - now
	}
	// On a copy, since a probe that is overdue may still report.
	trial := *b
	trial.report = func(error) {}
	trial.expireProbe(now)
	return max(trial.nextTurn(caller)-now, 0)
}

// Len returns the number of resources being tracked, at most MaxResources.
func (s *Set) Len() int { return int(s.tracked.Load()) }
