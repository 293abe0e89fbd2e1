package quota

import (
	"encoding/binary"
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"time"
	"unsafe"

	"github.com/dchest/siphash"

	"github.com/adaptived/adaptived/internal/support/statefile"
)

// KeepState loads what was spent before a restart from the file at path, and saves
// to it until the Keeper is closed. Call it before the first Compile.
func (e *Engine) KeepState(path string) *statefile.Keeper {
	e.naming.secret = &[2]uint64{rand.Uint64(), rand.Uint64()}
	// A store has state of its own for the time that its server is out of reach.
	store, _ := e.store.(statefile.Section)
	return statefile.Keep(path, e.logger, &e.naming, e.table, store)
}

// naming is what it takes to find a local rule's accounts again after a restart.
// Its one chunk is the secret, and then for each rule its id, how many counters it
// has made and has, and the id and period of each.
type naming struct {
	// The hash is keyed, so that nobody can choose a key that has another's hash.
	// secret is nil unless there is a state file.
	seed   maphash.Seed
	secret *[2]uint64

	mu sync.Mutex
	// rules has those in force or, while there are none, the last that were. A daemon
	// starts with none, until it has read its policy.
	rules map[uint64]*rule
	// loaded says that the rules came from the file, and have only their counters.
	loaded, changed bool
}

// hash uses SipHash only where it must: maphash is three times as fast, but its seed cannot be saved.
func (n *naming) hash(value string) uint64 {
	if n.secret == nil {
		return maphash.String(n.seed, value)
	}
	return siphash.Hash(n.secret[0], n.secret[1], unsafe.Slice(unsafe.StringData(value), len(value)))
}

// loadedRule returns the rule with that id before the restart, or nil.
func (n *naming) loadedRule(id uint64) *rule {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.loaded {
		return nil
	}
	return n.rules[id]
}

func (n *naming) setRules(rules []*rule) {
	if len(rules) == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.rules, n.loaded, n.changed = make(map[uint64]*rule, len(rules)), false, true
	for _, r := range rules {
		n.rules[r.id] = r
	}
}

func (n *naming) Save(all bool, emit func([]byte) error) error {
	n.mu.Lock()
	rules, changed := n.rules, n.changed
	n.changed = false
	n.mu.Unlock()
	if !all && !changed {
		return nil
	}
	chunk := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, n.secret[0]), n.secret[1])
	for id, r := range rules {
		chunk = binary.LittleEndian.AppendUint64(chunk, id)
		chunk = binary.AppendUvarint(binary.AppendUvarint(chunk, r.countersMade), uint64(len(r.counters)))
		for _, c := range r.counters {
			chunk = binary.AppendUvarint(binary.LittleEndian.AppendUint64(chunk, c.id), uint64(c.period))
		}
	}
	return emit(chunk)
}

func (n *naming) Load(chunk []byte) error {
	d := statefile.NewDecoder(chunk)
	secret, rules := &[2]uint64{d.Uint64(), d.Uint64()}, map[uint64]*rule{}
	for d.More() {
		r := &rule{id: d.Uint64(), countersMade: uint64(d.Int())}
		for count := d.Int(); count > 0 && d.Err() == nil; count-- {
			r.counters = append(r.counters, periodCounter{id: d.Uint64(), period: time.Duration(d.Int64()), group: r.id})
		}
		rules[r.id] = r
	}
	if d.Err() == nil {
		n.secret, n.rules, n.loaded = secret, rules, true
	}
	return d.Err()
}
