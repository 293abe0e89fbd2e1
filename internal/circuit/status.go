package circuit

import (
	"fmt"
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

// Status describes the circuit, unless it is closed for every key.
func (c *Circuit) Status() (_ Status, tripped bool) {
	if c.deadlines.Load() == nil {
		return Status{}, false
	}
	name := c.name()
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.config.now()
	status := Status{
		Resource:   name,
		State:      c.state(now),
		AllKeys:    c.breakerOf(noKey) != nil,
		Keys:       len(c.opened),
		RetryAfter: max(c.openUntil()-now, 0),
	}
	if status.AllKeys {
		status.Keys--
	}
	return status, status.State != Closed
}
