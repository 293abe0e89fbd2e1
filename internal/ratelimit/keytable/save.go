package keytable

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/support/statefile"
)

// A Table is a [statefile.Section]. Each of its chunks has the salt, the multiplier
// and the number of keys held, and then accounts.
// An account is its id, the number of its limit in
// the chunk, the limit's Spec if the number is new, and its Usage.

const (
	chunkBytes = 64 << 10
	// maxSavedCount is above any limit, and low enough that a window's counts can be added up.
	maxSavedCount = min(1<<58, math.MaxInt)
)

// changeSet notes which of a shard's accounts have changed since they were saved.
// Several accounts share each bit, and are saved together.
type changeSet [8]uint64

// The low bits of an id choose its shard, and the high ones its cell.
func (c *changeSet) add(id uint64)      { c[id>>26&7] |= 1 << (id >> 20 & 63) }
func (c *changeSet) has(id uint64) bool { return c[id>>26&7]&(1<<(id>>20&63)) != 0 }

// Save emits every account that has something spent, or those that have changed.
// Slots are left out, since the calls that hold them end with the process.
func (t *Table) Save(all bool, emit func(chunk []byte) error) error {
	var (
		chunk    []byte
		accounts []account
		limits   = map[ratelimit.Spec]int{}
	)
	// Even an empty table hands on its salt, or its later accounts could not be merged.
	if all {
		chunk = t.appendHead(chunk)
	}
	for i := range t.shards {
		accounts = t.shards[i].copyForSaving(all, accounts[:0])
		// In the order of their cells, they would pile up at one end of a shard that is being loaded.
		rand.Shuffle(len(accounts), func(i, j int) { accounts[i], accounts[j] = accounts[j], accounts[i] })
		now := t.clock.Now()
		for j := range accounts {
			a := &accounts[j]
			a.catchUp()
			// A change to nothing spent is saved, since it overrules an earlier record.
			if a.detail.limit.spec.Algorithm == ratelimit.ConcurrencyAlgorithm || all && a.evictionScore(now) == unused {
				continue
			}
			if len(chunk) == 0 {
				clear(limits)
				chunk = t.appendHead(chunk)
			}
			if chunk = a.appendTo(chunk, limits); len(chunk) >= chunkBytes {
				if err := emit(chunk); err != nil {
					return err
				}
				chunk = chunk[:0]
			}
		}
	}
	if len(chunk) == 0 {
		return nil
	}
	return emit(chunk)
}

func (t *Table) appendHead(chunk []byte) []byte {
	chunk = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(chunk, t.salt), t.multiplier)
	return appendInts(chunk, t.held.Load())
}

// copyForSaving holds the lock only to copy, so that no call waits for the encoding or the disk.
func (s *shard) copyForSaving(all bool, to []account) []account {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := s.changed
	if s.changed = (changeSet{}); !all && changed == (changeSet{}) {
		return to
	}
	for i := range s.cells {
		if a := &s.cells[i]; a.detail != nil && (all || changed.has(a.id)) {
			if to = append(to, *a); a.hasOwnDetail() {
				to[len(to)-1].detail = new(*a.detail)
			}
		}
	}
	return to
}

func (a *account) appendTo(chunk []byte, limits map[ratelimit.Spec]int) []byte {
	spec := a.detail.limit.spec
	number, known := limits[spec]
	if chunk = binary.LittleEndian.AppendUint64(chunk, a.id); known {
		chunk = appendInts(chunk, number)
	} else {
		chunk = appendInts(chunk, int64(len(limits)), int64(spec.Algorithm), int64(spec.Limit), int64(spec.Period), int64(spec.Burst))
		limits[spec] = len(limits)
	}
	// The time, a bit for each of the numbers that is not 0, and those numbers.
	var numbers savedNumbers
	a.putNumbers(&numbers)
	present := int64(0)
	for i, n := range numbers {
		present |= min(n, 1) << i
	}
	chunk = appendInts(binary.LittleEndian.AppendUint64(chunk, uint64(a.state.At)), present)
	for _, n := range numbers {
		if n != 0 {
			chunk = appendInts(chunk, n)
		}
	}
	return chunk
}

func appendInts[N int | int64](chunk []byte, numbers ...N) []byte {
	for _, n := range numbers {
		chunk = binary.AppendUvarint(chunk, uint64(n))
	}
	return chunk
}

// savedNumbers has a [Usage]'s Counts, and then the numbers named below.
type savedNumbers [savedCarryOverUntil + 1]int64

const (
	// savedPart is a bucket's part of one more token, in units of 1/partsOfAToken, or
	// the length of a calendar's window in seconds.
	savedPart = QuotaSubWindows + 1 + iota
	savedCarryOver
	savedCarryOverUntil

	// partsOfAToken fits an int of 32 bits.
	partsOfAToken = 1 << 30
)

func (a *account) putNumbers(numbers *savedNumbers) {
	switch l := a.detail.limit; {
	case l.spec.Algorithm.IsBucket():
		r := l.rate()
		numbers[0] = a.state.Spent.Div(r.PerToken)
		numbers[savedPart] = ratelimit.Mul(a.state.Spent.Sub(r.Units(int(numbers[0]))).Lo, partsOfAToken).Div(r.PerToken)
		numbers[savedCarryOver], numbers[savedCarryOverUntil] = int64(a.detail.carryOver.cost), int64(a.detail.carryOver.until)
	case l.spec.Algorithm == ratelimit.SlidingWindowAlgorithm:
		var room windowCounts
		w := a.windowCounts(&room)
		for i, count := range w.counts {
			numbers[i] = int64(count)
		}
		a.state.At = w.At
	default:
		numbers[0], numbers[savedPart] = int64(a.count()), int64(a.state.Spent.Hi/uint64(time.Second))
	}
}

// Load adds the accounts of a saved chunk. Each comes under the limit in force at
// its key's next call, as when a key moves between overrides.
func (t *Table) Load(chunk []byte) error {
	d := statefile.NewDecoder(chunk)
	t.salt, t.multiplier = d.Uint64(), d.Uint64()|1
	// Making room for all at the first chunk halves the time to load.
	if keys := min(d.Int(), int(t.maxKeys)); len(t.loadedLimits) == 0 {
		for i := range t.shards {
			s := &t.shards[i]
			s.mu.Lock()
			s.resize(max(s.used, keys/len(t.shards)))
			s.mu.Unlock()
		}
	}
	return t.readAccounts(d, func(now ratelimit.Instant, saved *account) {
		t.update(now, saved.id, saved.detail.limit, nil, func(a *account, _ bool) { *a = *saved })
	})
}

var _ statefile.Merger = (*Table)(nil)

// Merge takes in a chunk of the table that this one was loaded from, and ignores any other,
// whose ids mean nothing here. An account keeps the larger spend and not the sum, since both
// count what was loaded. One that has come under another limit stays as it is.
func (t *Table) Merge(chunk []byte) error {
	d := statefile.NewDecoder(chunk)
	if salt, multiplier, _ := d.Uint64(), d.Uint64(), d.Int(); salt != t.salt || multiplier != t.multiplier {
		return d.Err()
	}
	return t.readAccounts(d, func(now ratelimit.Instant, saved *account) {
		l, left := saved.detail.limit, saved.decide(now, 0).Remaining
		if saved.untilUnused(now) == 0 {
			return
		}
		t.update(now, saved.id, l, nil, func(a *account, isNew bool) {
			own := a.detail.limit.spec
			if own.Calendar = l.spec.Calendar; isNew || own == l.spec && left < a.decide(now, 0).Remaining {
				*a = *saved
			}
		})
	})
}

// readAccounts gives take each account in the rest of a chunk. It may keep a copy.
func (t *Table) readAccounts(d *statefile.Decoder, take func(now ratelimit.Instant, saved *account)) error {
	var (
		limits []*Limit
		saved  account
	)
	for now := t.clock.Now(); d.More(); {
		id, number := d.Uint64(), d.Int()
		if number == len(limits) {
			limits = append(limits, t.loadLimit(d))
		}
		at, present := ratelimit.Instant(d.Uint64()), uint(d.Int())
		if number >= len(limits) || at < 0 || present>>len(savedNumbers{}) != 0 {
			d.Fail()
			break
		}
		var numbers savedNumbers
		for ; present != 0; present &= present - 1 {
			i := bits.TrailingZeros(present)
			if numbers[i] = d.Int64(); numbers[i] > maxSavedCount && i != savedCarryOverUntil {
				d.Fail()
			}
		}
		if d.Err() == nil {
			saved.id = id
			saved.load(limits[number], min(at, now), &numbers)
			take(now, &saved)
		}
	}
	return d.Err()
}

// loadLimit returns one Limit for each Spec, however many chunks name it.
func (t *Table) loadLimit(d *statefile.Decoder) *Limit {
	spec := ratelimit.Spec{Algorithm: ratelimit.Algorithm(d.Int()), Limit: d.Int(), Period: time.Duration(d.Int64()), Burst: d.Int()}
	if t.loadedLimits[spec] == nil {
		l, err := NewLimit(spec)
		if err != nil || spec.Algorithm == ratelimit.ConcurrencyAlgorithm {
			d.Fail()
			return nil
		}
		t.loadedLimits[spec] = l
	}
	return t.loadedLimits[spec]
}

// load takes an at that is not in the future, so that a clock that was set back
// during the restart holds up no refill.
func (a *account) load(l *Limit, at ratelimit.Instant, numbers *savedNumbers) {
	if l.spec.Algorithm == ratelimit.FixedWindowAlgorithm && numbers[savedPart] == 0 {
		at -= at % ratelimit.Instant(l.spec.Period)
	}
	u := Usage{At: time.Unix(0, int64(at)), Part: int(numbers[savedPart]), Parts: partsOfAToken}
	for i := range u.Counts {
		u.Counts[i] = int(numbers[i])
	}
	a.open(l)
	if a.restore(&u); numbers[savedCarryOver] > 0 && l.spec.Algorithm.IsBucket() {
		a.ownDetail().carryOver = carryOver{int(numbers[savedCarryOver]), ratelimit.Instant(numbers[savedCarryOverUntil])}
	}
}
