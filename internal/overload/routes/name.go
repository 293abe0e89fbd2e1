package routes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	maxNameBytes      = 256
	maxGuessableBytes = 12
	minRandomBytes    = 16
	otherName         = "{other}"
)

// ShowWords lets the words of these patterns be shown, since a person has written
// them. It replaces the patterns given before.
func (t *Table) ShowWords(patterns []string) {
	words := map[string]bool{}
	for _, pattern := range patterns {
		for word := range strings.SplitSeq(pattern, "/") {
			words[strings.Trim(word, "*")] = true
		}
	}
	t.namedWords.Store(&words)
}

// Name returns the route's name, with no word that may be a secret. Such a word is
// {id} until it has had many calls, and then gets a tag that tells it from others.
func (r *Route) Name() string {
	name, _ := r.name(nil)
	return name
}

// BreakerName is Name, but always shows a first segment that is a short lower-case
// word, such as that of /search. A breaker can open for one caller's calls alone, and
// its listener must still be able to tell which it is.
func (r *Route) BreakerName() string {
	name, _ := r.name(func(n *node) bool {
		return n.parent == r.table.paths && len(n.word) <= maxGuessableBytes && strings.Trim(n.word, "abcdefghijklmnopqrstuvwxyz") == ""
	})
	return name
}

// looksRandom tells a token that many callers share, as in a link or a webhook, from a
// word. Over half of random base64 is capitals and digits, and under a third of camelCase.
// It is too rough a test to group routes by, but a word that is hidden keeps its route.
func looksRandom(word string) bool {
	small, others := 0, 0
	for _, b := range []byte(word) {
		switch {
		case b >= 'a' && b <= 'z':
			small++
		case b >= 'A' && b <= 'Z', b >= '0' && b <= '9':
			others++
		}
	}
	return len(word) >= minRandomBytes && small > 0 && 3*others > small+others
}

// name also shows the words that alsoShown accepts, unless that is nil. It reports
// whether the name is the route's alone, and likely to last.
func (r *Route) name(alsoShown func(*node) bool) (_ string, lasting bool) {
	if r.node == nil {
		return otherName, true
	}
	var path []*node
	root := r.node
	for ; root.parent != nil; root = root.parent {
		path = append(path, root)
	}
	t, lasting, name := r.table, true, []byte(nil)
	// general is the node of the name so far. It shows that posts is a word in
	// /users/ann/posts, since it is one in /users/{id}/posts.
	general := root
	for _, n := range slices.Backward(path) {
		word, next := n.word, t.index.Load().find(t.hashUnder(general, n.word))
		switch {
		case n.parent == t.names:
		case n.word == "":
			word, next = "{id}", general.id.Load()
		case (n.settled.Load() || next != nil && next.settled.Load()) && !looksRandom(word):
		case (*t.namedWords.Load())[word] || alsoShown != nil && alsoShown(n):
		case n.calls.Load() >= manyCalls:
			word = fmt.Sprintf("{word-%04x}", uint16(n.hash>>48))
		default:
			word, next, lasting = "{id}", general.id.Load(), false
		}
		if general = cmp.Or(next, n); n.parent != t.names {
			name = append(name, '/')
		}
		name = append(name, word...)
	}
	if r.node == t.paths {
		return "/", true
	}
	return strings.ToValidUTF8(string(name[:min(len(name), maxNameBytes)]), "\uFFFD"), lasting
}
