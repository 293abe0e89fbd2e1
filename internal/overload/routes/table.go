// Package routes groups resources into routes, such as /users/{id}, and measures each.
//
// The routes are a tree of segments. Under a node, a segment leads to the node for
// that word if there is one, and otherwise to the node for {id}. So the question
// is only which segments get a node:
//
//   - One that is plainly an id never does (segment.go).
//   - The first few others get one at once, and the rest when they come a second
//     time. Made-up paths and fresh tokens come once, and so stay under {id}.
//   - Where very many different words repeat, they are values such as user names,
//     and give up their nodes (learn.go). If one caller brought most of them, as a
//     scanner does, that holds for its calls alone.
//
// A word may be a secret, so it is shown only once several callers have used it (name.go).
package routes

import (
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/support/striped"
)

const (
	// maxNodes bounds the segments of all routes together.
	maxNodes = 8192
	// maxDepth bounds the segments of a route. Any further ones are left out.
	maxDepth = 12
)

// Table holds a bounded number of routes. It is safe for concurrent use.
type Table struct {
	seed maphash.Seed
	// index finds a word's node by its hash, without a lock.
	index atomic.Pointer[index]
	// paths is the root of the resources that begin with a slash, and names of the
	// others and of the routes that are given by name.
	paths, names *node
	// other stands for the routes that there is no room for.
	other      *Route
	sightings  sightings
	picker     striped.Picker
	prepare    func(*Route)
	namedWords atomic.Pointer[map[string]bool]

	mu sync.Mutex
	// nodes has each node after its parent, and not the roots.
	nodes []*node
	// size is len(nodes), and seenOnce counts those that only one call has reached.
	size, seenOnce atomic.Int32
	tickedAt       time.Time
	epochAt        time.Time
}

// node is one segment of one or more routes.
type node struct {
	hash uint64
	// id is the node for the segments that have none of their own.
	id atomic.Pointer[node]
	// route is that of the resources which end here.
	route atomic.Pointer[Route]
	// settled says that there is nothing more to learn from a call that passes here.
	settled atomic.Bool
	// variableFor says in whose calls the next segment takes too many values for any
	// more to be words. It is nobody, everyone or the hash of one key.
	variableFor atomic.Uint32

	parent *node
	// word is empty for {id}.
	word string
	evidence
}

// New returns an empty Table. prepare is called on each new route before any call gets it.
func New(prepare func(*Route)) *Table {
	t := &Table{seed: maphash.MakeSeed(), paths: &node{hash: 1}, names: &node{hash: 2}, prepare: prepare, tickedAt: time.Now(), epochAt: time.Now()}
	t.other = &Route{table: t}
	t.index.Store(newIndex(nil))
	t.ShowWords(nil)
	return t
}

// Named returns the route that a router or a person has given this name.
func (t *Table) Named(name string) *Route { return t.routeAt(t.named(name)) }

// Find returns the route of a resource, and learns from the call. Like Named, it
// keeps no reference to its strings.
func (t *Table) Find(resource, key string) *Route {
	n, rest, c := t.paths, resource, call{key: key}
	if rest != "" && rest[0] == '/' {
		rest = rest[1:]
	} else {
		// Such a name is the program's own, or a host's. Two hosts are never one route.
		var name string
		name, rest, _ = strings.Cut(resource, "/")
		n = t.named(name)
	}
	index := t.index.Load()
	for depth := 0; n != nil && rest != "" && depth < maxDepth; depth++ {
		segment, after, isID := cutSegment(rest)
		if rest = after; segment == "" {
			continue
		}
		var next *node
		if !isID {
			hash := t.hashUnder(n, segment)
			if next = index.find(hash); next == nil {
				next = t.learnWord(n, hash, segment, &c)
			}
		}
		if next == nil {
			if next = n.id.Load(); next == nil {
				next = t.addID(n)
			}
		}
		if n = next; n != nil && !n.settled.Load() {
			t.witness(n, &c)
		}
	}
	return t.routeAt(n)
}

// Peek returns the route that Named would for a name that is not empty, or else that
// Find would. It learns nothing, and returns nil for a route that has had no call.
func (t *Table) Peek(resource, name string) *Route {
	index, n, rest := t.index.Load(), t.paths, ""
	isPath := name == "" && strings.HasPrefix(resource, "/")
	if name == "" {
		name, rest, _ = strings.Cut(resource, "/")
	}
	if !isPath {
		n = index.find(t.hashUnder(t.names, name))
	}
	for depth := 0; n != nil && rest != "" && depth < maxDepth; depth++ {
		var segment string
		if segment, rest, _ = cutSegment(rest); segment != "" {
			// An id is never in the index.
			if word := index.find(t.hashUnder(n, segment)); word != nil {
				n = word
			} else {
				n = n.id.Load()
			}
		}
	}
	if n == nil {
		return nil
	}
	return n.route.Load()
}

func (t *Table) named(name string) *node {
	hash := t.hashUnder(t.names, name)
	n := t.index.Load().find(hash)
	if n == nil {
		n = t.learnWord(t.names, hash, name, &call{})
	}
	if n != nil && !n.settled.Load() {
		t.witness(n, &call{})
	}
	return n
}

func (t *Table) hashUnder(parent *node, word string) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return parent.hash*odd ^ maphash.String(t.seed, word)
}

func (t *Table) routeAt(n *node) *Route {
	if n == nil {
		return t.other
	}
	if r := n.route.Load(); r != nil {
		return r
	}
	r := &Route{table: t, node: n}
	t.prepare(r)
	n.route.CompareAndSwap(nil, r)
	return n.route.Load()
}

// index is a hash table with linear probing. Its cells are only ever filled: to
// grow or to lose a node, it is replaced whole.
type index []atomic.Pointer[node]

// newIndex leaves room for as many nodes again.
func newIndex(nodes []*node) *index {
	size := 64
	for size < 4*len(nodes) {
		size *= 2
	}
	ix := make(index, size)
	for _, n := range nodes {
		ix.add(n)
	}
	return &ix
}

func (ix index) find(hash uint64) *node {
	for i := hash; ; i++ {
		if n := ix[i&uint64(len(ix)-1)].Load(); n == nil || n.hash == hash {
			return n
		}
	}
}

func (ix index) add(n *node) {
	for i := n.hash; !ix[i&uint64(len(ix)-1)].CompareAndSwap(nil, n); {
		i++
	}
}
