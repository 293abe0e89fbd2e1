package quota

import (
	"fmt"
	"strconv"
	"strings"
)

// Counts is what a rule's limit is a number of.
type Counts uint8

// The choices, which package adaptive documents.
const (
	Cost Counts = iota
	Calls
	Tokens
)

// String returns the name that a policy file uses.
func (c Counts) String() string {
	if c > Tokens {
		return fmt.Sprintf("Counts(%d)", uint8(c))
	}
	return [...]string{"cost", "calls", "tokens"}[c]
}

// of returns what a request is charged at first, and the part of that which needs no room.
func (c Counts) of(r *Request) (cost, margin int) {
	switch {
	case c == Calls:
		return 1, 0
	case c == Tokens && r.Tokens > 0:
		margin = max(r.MaxTokens-r.Tokens, 0)
		return r.Tokens + margin, margin
	}
	return max(r.Cost, 1), 0
}

// failure stands for a call that failed, among the statuses of HTTP.
const failure = 0

// answers is a set of statuses, and of failure.
type answers [600 / 8]byte

// IsAnswer reports whether name may stand in Rule.Refund.
func IsAnswer(name string) bool { return new(answers).add(name) }

func (a *answers) add(name string) (valid bool) {
	first, count := failure, 1
	if name != "failure" {
		if class, isClass := strings.CutSuffix(name, "xx"); isClass {
			name, count = class+"00", 100
		}
		if first, _ = strconv.Atoi(name); first < 100 || first > 599 {
			return false
		}
	}
	for status := first; status < first+count; status++ {
		a[status/8] |= 1 << (status % 8)
	}
	return true
}

// has takes a nil set for an empty one.
func (a *answers) has(status int) bool {
	return a != nil && status >= 0 && status < 8*len(a) && a[status/8]&(1<<(status%8)) != 0
}

// answersOf returns nil for no names.
func answersOf(names []string) (a *answers) {
	if len(names) > 0 {
		a = new(answers)
	}
	for _, name := range names {
		a.add(name)
	}
	return a
}
