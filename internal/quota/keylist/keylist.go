// Package keylist holds the keys that a service has issued, with the labels of each.
//
// It keeps hashes and never a key. Nothing in it is a pointer, so that millions of keys
// cost the garbage collector nothing, and a look-up is about one cache miss.
package keylist

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/adaptived/adaptived/internal/quota/match"
)

// The errors of [List.Add].
var (
	ErrRepeated = errors.New("is given twice")
	ErrNotHash  = errors.New("is not a SHA-256 in 64 hex digits")
	ErrTooLarge = errors.New("has more labels than fit: a value may have 1,024 bytes, and all together 2 GiB")
)

const (
	maxValueBytes = 1024
	// sharedRows bounds the rows that are remembered for reuse. Most lists have only a few plans.
	sharedRows = 4096
)

// List is a set of keys with their labels. Once it is in use it must not be added to.
type List struct {
	names  []string
	hashed bool
	seed   maphash.Seed
	// slots is a hash table with linear probing.
	slots []slot
	count int
	// rows has each row's values in the order of names, each after its length in two bytes.
	// Its first byte is unused, so that no row is at 0.
	rows  []byte
	rowAt map[string]uint32
	// digest is of everything added, in order.
	digest hash.Hash
	text   []byte
}

// slot is free if its row is 0. The hash is in halves, so that a slot takes 12 bytes.
type slot struct{ low, high, row uint32 }

func (s slot) hash() uint64 { return uint64(s.high)<<32 | uint64(s.low) }

// New returns an empty List whose keys have the labels of the given names. If hashed is set,
// a key is added as the hex digits of its SHA-256. It makes room for about so many keys.
func New(names []string, hashed bool, keys int) *List {
	l := &List{names: slices.Clone(names), hashed: hashed, seed: maphash.MakeSeed(), rows: []byte{0}, rowAt: map[string]uint32{}, digest: sha256.New()}
	l.digest.Write([]byte(strings.Join(names, "\x00")))
	l.resize(max(keys, 0))
	return l
}

// Add lists a key with a value for each label. An empty or missing value is no label.
func (l *List) Add(key string, values ...string) error {
	l.text = append(l.text[:0], key...)
	if l.hashed {
		var err error
		if l.text, err = hex.AppendDecode(l.text[:0], bytesOf(key)); err != nil || len(l.text) != sha256.Size {
			return ErrNotHash
		}
	}
	if l.count*5 >= len(l.slots)*4 {
		l.resize(2 * l.count)
	}
	sum, keyBytes := maphash.Bytes(l.seed, l.text), len(l.text)
	s := l.find(sum)
	if s.row != 0 {
		return ErrRepeated
	}
	for i := range l.names {
		var value string
		if i < len(values) {
			value = values[i]
		}
		if len(value) > maxValueBytes || len(l.rows) > math.MaxInt32-len(l.text) {
			return ErrTooLarge
		}
		l.text = append(binary.LittleEndian.AppendUint16(l.text, uint16(len(value))), value...)
	}
	*s = slot{uint32(sum), uint32(sum >> 32), l.keepRow(l.text[keyBytes:])}
	l.count++
	l.text = append(l.text, '\n')
	l.digest.Write(l.text)
	return nil
}

func (l *List) keepRow(row []byte) (at uint32) {
	if at = l.rowAt[string(row)]; at == 0 {
		if at, l.rows = uint32(len(l.rows)), append(l.rows, row...); len(l.rowAt) < sharedRows {
			l.rowAt[string(row)] = at
		}
	}
	return at
}

// find returns the slot that has a hash, or else the free one where it belongs.
func (l *List) find(sum uint64) *slot {
	i, _ := bits.Mul64(sum, uint64(len(l.slots)))
	for l.slots[i].row != 0 && l.slots[i].hash() != sum {
		if i++; i == uint64(len(l.slots)) {
			i = 0
		}
	}
	return &l.slots[i]
}

func (l *List) resize(keys int) {
	old := l.slots
	l.slots = make([]slot, keys*3/2+8)
	for _, s := range old {
		if s.row != 0 {
			*l.find(s.hash()) = s
		}
	}
}

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// AppendLabels appends the labels of a key, and reports whether it is listed.
func (l *List) AppendLabels(labels []match.Label, key string) (_ []match.Label, listed bool) {
	var sum uint64
	if l.hashed {
		digest := sha256.Sum256(bytesOf(key))
		sum = maphash.Bytes(l.seed, digest[:])
	} else {
		sum = maphash.String(l.seed, key)
	}
	row := l.find(sum).row
	if row != 0 {
		labels, _ = l.appendRow(labels, int(row))
	}
	return labels, row != 0
}

func (l *List) appendRow(labels []match.Label, at int) (_ []match.Label, end int) {
	for _, name := range l.names {
		length := int(binary.LittleEndian.Uint16(l.rows[at:]))
		if at += 2 + length; length > 0 {
			labels = append(labels, match.Label{Name: name, Value: unsafe.String(&l.rows[at-length], length)})
		}
	}
	return labels, at
}

// Len is the number of keys.
func (l *List) Len() int { return l.count }

// HasLabel reports whether the List gives the label of that name.
func (l *List) HasLabel(name string) bool { return slices.Contains(l.names, name) }

// Values returns the values that a label has.
func (l *List) Values(name string) map[string]bool {
	values := map[string]bool{}
	var labels []match.Label
	for at := 1; at < len(l.rows); {
		labels, at = l.appendRow(labels[:0], at)
		for _, label := range labels {
			if label.Name == name {
				values[label.Value] = true
			}
		}
	}
	return values
}

// Digest is the same for Lists that were given the same rows in the same order. A nil List has none.
func (l *List) Digest() []byte {
	if l == nil {
		return nil
	}
	return l.digest.Sum(nil)
}
