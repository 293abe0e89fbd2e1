package adaptive

import (
	"fmt"

	"github.com/adaptived/adaptived/internal/support/spelling"
)

// Mode says when the limits bind and what becomes of a call that is refused.
type Mode uint8

const (
	// Adaptive is the default. It limits only while there is evidence of overload.
	// A call that is shed or meets an open breaker may be degraded.
	Adaptive Mode = iota
	// Strict always limits: traffic can grow by β/α a sample window, starting
	// from the minimum QPS. A call that is refused is never degraded.
	Strict
	// Lenient limits as Adaptive does, and degrades every call that is refused.
	Lenient
	// Observe admits every call, and counts those it would have refused.
	Observe
)

func modeNames() []string { return []string{"adaptive", "strict", "lenient", "observe"} }

// String returns the mode's name in lower case.
func (m Mode) String() string {
	if m > Observe {
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
	return modeNames()[m]
}

// MarshalText encodes the mode by name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name, in any letter case.
func (m *Mode) UnmarshalText(text []byte) error {
	i, err := spelling.Find("mode", modeNames(), text)
	if err == nil {
		*m = Mode(i)
	}
	return err
}
