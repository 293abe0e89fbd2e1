package redisstore

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/support/statefile"
)

// This file keeps what a node needs in order to start during an outage. A chunk's first byte
// says what it holds.
const (
	// nodeChunk is a savedNode in JSON.
	nodeChunk = 'n'
	// knownChunk is a chunk of the table of known keys.
	knownChunk = 'k'
	// clearChunk drops the unsynced usage read so far. Each unsyncedChunk then has keys: the ID,
	// the number of periods, and for each its limit and the fields of its pendingCost.
	clearChunk    = 'c'
	unsyncedChunk = 'u'

	// unsyncedChunkBytes keeps the wait of a call that needs the unsynced usage near 0.1 ms.
	unsyncedChunkBytes = 32 << 10
)

var _ statefile.Section = (*Store)(nil)

type savedNode struct {
	Nodes   int64  `json:"nodes"`
	Service string `json:"service,omitempty"`
}

// Save emits the Store's part of the limiter's state file.
func (s *Store) Save(all bool, emit func(chunk []byte) error) error {
	if node := (savedNode{s.nodes.Load(), s.placement.Load().service}); all || node != s.saved {
		text, _ := json.Marshal(node) // it has no field that can fail
		if err := emit(append([]byte{nodeChunk}, text...)); err != nil {
			return err
		}
		s.saved = node
	}
	var tagged []byte
	err := s.known.Save(all, func(chunk []byte) error {
		tagged = append(append(tagged[:0], knownChunk), chunk...)
		return emit(tagged)
	})
	if err != nil {
		return err
	}
	return s.unsynced.save(all, emit)
}

// Load takes a chunk that Save has emitted.
func (s *Store) Load(chunk []byte) error {
	if len(chunk) == 0 {
		return errors.New("a record is empty")
	}
	switch kind, rest := chunk[0], chunk[1:]; kind {
	case nodeChunk:
		var node savedNode
		if err := json.Unmarshal(rest, &node); err != nil {
			return err
		}
		if !s.Status().Up {
			s.nodes.Store(min(max(node.Nodes, int64(s.address.nodes)), maxNodes))
		}
		s.resumeService(node.Service)
	case knownChunk:
		return s.known.Load(rest)
	case clearChunk:
		s.unsynced.clear()
	case unsyncedChunk:
		return s.unsynced.load(rest)
	}
	return nil
}

func (u *unsyncedUsage) save(all bool, emit func([]byte) error) error {
	if !u.changed.Swap(false) && !all {
		return nil
	}
	if err := emit([]byte{clearChunk}); err != nil {
		return err
	}
	chunk := []byte{unsyncedChunk}
	u.mu.Lock()
	for id, costs := range u.byID {
		if chunk = appendCosts(chunk, id, costs); len(chunk) >= unsyncedChunkBytes {
			// Calls go on while the chunk is written. A range allows for their changes to the map.
			u.mu.Unlock()
			if err := emit(chunk); err != nil {
				return err
			}
			chunk = chunk[:1]
			u.mu.Lock()
		}
	}
	u.mu.Unlock()
	return emit(chunk)
}

func appendCosts(chunk []byte, id keytable.ID, costs []pendingCost) []byte {
	chunk = binary.LittleEndian.AppendUint64(chunk, id.Counter)
	chunk = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(chunk, id.KeyHash[0]), id.KeyHash[1])
	chunk = binary.AppendUvarint(chunk, uint64(len(costs)))
	for _, p := range costs {
		s := p.limit.Spec()
		for _, n := range [...]int{int(s.Algorithm), s.Limit, int(s.Period), s.Burst, p.cost, p.nodes, int(p.at), int(p.expires)} {
			chunk = binary.AppendUvarint(chunk, uint64(n))
		}
	}
	return chunk
}

func (u *unsyncedUsage) load(chunk []byte) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byID == nil {
		u.byID = map[keytable.ID][]pendingCost{}
	}
	var limits limitCache
	d := statefile.NewDecoder(chunk)
	for d.More() {
		id := keytable.ID{Counter: d.Uint64(), KeyHash: [2]uint64{d.Uint64(), d.Uint64()}}
		costs := make([]pendingCost, min(d.Int(), maxPeriods))
		for i := range costs {
			spec := ratelimit.Spec{Algorithm: ratelimit.Algorithm(d.Int()), Limit: d.Int(), Period: time.Duration(d.Int64()), Burst: d.Int()}
			costs[i] = pendingCost{limit: limits.of(spec).local, cost: min(d.Int(), maxCount), nodes: max(d.Int(), 1), at: d.Int64(), expires: d.Int64()}
		}
		if slices.ContainsFunc(costs, func(p pendingCost) bool { return p.limit == nil }) {
			d.Fail()
		}
		if d.Err() == nil && len(u.byID) < u.most {
			u.byID[id] = costs
		}
	}
	u.keys.Store(int64(len(u.byID)))
	return d.Err()
}

func (u *unsyncedUsage) clear() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.byID = nil
	u.keys.Store(0)
}
