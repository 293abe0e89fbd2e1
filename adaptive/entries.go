package adaptive

import (
	"slices"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// treatment returns a call's entry among the resources, its mode, and the priority
// that the policy gives it. Where the spellings of a path lead to different
// entries, the call gets the strictest of each.
func (c *config) treatment(r *Request) (entry *resourceEntry, mode Mode, priority Priority) {
	var q match.Query
	if q.Resource, q.Method = r.Resource, match.Method(r.Method); !match.HasOneSpelling(r.Resource, r.Aliases) {
		spellings := c.spellings.Get().(*match.Spellings)
		defer c.spellings.Put(spellings)
		spellings.Read(r.Resource, r.Aliases)
		q.Spellings = spellings
	}
	var buffer [32]int32
	found := c.resources.Graded(buffer[:0], &q)
	for i, certain := 0, false; !certain; i++ {
		e := c.unlisted
		if certain = i == len(found) || found[i] >= 0; i < len(found) {
			e = c.entryOfPattern[max(found[i], ^found[i])]
		}
		// An exemption does not even stretch to a final slash.
		if e.exempt && slices.ContainsFunc(r.Aliases, func(alias string) bool { return !c.exempts(q.Method, alias) }) {
			certain = false
			continue
		}
		switch {
		case entry == nil || entry.exempt:
			entry, mode, priority = e, c.modeOf(e), e.priority
		case !e.exempt:
			if c.protection(e) > c.protection(entry) {
				entry = e
			}
			mode, priority = stricterMode(mode, c.modeOf(e)), min(priority, e.priority)
		}
	}
	return entry, mode, priority
}

func (c *config) exempts(method, resource string) bool {
	position, ok := c.resources.First(method, resource)
	return ok && c.entryOfPattern[position].exempt
}

// protection ranks an entry by whether its pool sheds, and then by whether it has a breaker.
func (c *config) protection(e *resourceEntry) int {
	switch {
	case c.modeOf(e) == Observe:
		return 0
	case e.breaker == nil && e != c.unlisted:
		return 1
	}
	return 2
}

func stricterMode(a, b Mode) Mode {
	order := []Mode{Observe, Lenient, Adaptive, Strict}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}
