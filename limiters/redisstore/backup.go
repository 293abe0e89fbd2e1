package redisstore

import (
	"slices"
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

const (
	// maxBackupKeys bounds what a node sends to a Redis that has lost its data.
	maxBackupKeys = 100_000
	// minBackupLife leaves out the quotas that would be back about as soon as Redis.
	minBackupLife = 5 * time.Second
	arenaBytes    = 64 << 10
)

// backup has the values that Redis last showed, to put back if it loses them. At the bound,
// a key takes the cell of one that has spent a smaller part of its quota.
type backup struct {
	most int

	mu        sync.Mutex
	positions map[keytable.ID]int
	cells     []backupCell
	// next is the cell that the next new key may take.
	next int
	// arena has room for more values, so that a new key costs no allocation of its own.
	arena []byte
}

type backupCell struct {
	id    keytable.ID
	value []byte
	// spent is a part of the quota, which is all back by expires, in microseconds.
	spent   float64
	expires int64
}

// shownValue gathers a stored value from the accounts of a rule's periods.
type shownValue struct {
	accounts [maxPeriods]string
	spent    float64
	life     time.Duration
}

func (v *shownValue) add(e *entry, account string, t *storedLimit) {
	if e.inCall == 1 {
		*v = shownValue{}
	}
	v.accounts[e.inValue-1], v.life = account, max(v.life, e.Reset)
	v.spent = max(v.spent, 1-float64(e.Result.Remaining)/float64(t.largestCost()))
}

func (b *backup) note(id keytable.ID, v *shownValue, at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := at.UnixMicro()
	i, known := b.positions[id]
	if !known {
		if v.life < minBackupLife {
			return
		}
		if i = b.freeCellLocked(v.spent, now); i < 0 {
			return
		}
		b.positions[id] = i
	}
	c, size := &b.cells[i], 0
	for _, account := range v.accounts {
		size += len(account)
	}
	if cap(c.value) < size {
		if len(b.arena) < size {
			b.arena = make([]byte, arenaBytes)
		}
		c.value, b.arena = b.arena[:0:size], b.arena[size:]
	}
	c.id, c.value, c.spent, c.expires = id, c.value[:0], v.spent, now+v.life.Microseconds()
	for _, account := range v.accounts {
		c.value = append(c.value, account...)
	}
}

// freeCellLocked returns the position for a new key, or -1.
func (b *backup) freeCellLocked(spent float64, now int64) int {
	full := len(b.cells) >= b.most
	if len(b.cells) > 0 {
		b.next = (b.next + 1) % len(b.cells)
		if c := &b.cells[b.next]; now >= c.expires || full && c.spent < spent {
			delete(b.positions, c.id)
			return b.next
		}
	}
	if full {
		return -1
	}
	// Room for all is made at once, so that no call waits while the cells are copied.
	b.cells = append(slices.Grow(b.cells, b.most-len(b.cells)), backupCell{})
	return len(b.cells) - 1
}

// values returns a copy of each value that still has something spent.
func (b *backup) values(at time.Time) map[keytable.ID]string {
	b.mu.Lock()
	defer b.mu.Unlock()
	values := make(map[keytable.ID]string, len(b.cells))
	for _, c := range b.cells {
		if at.UnixMicro() < c.expires {
			values[c.id] = string(c.value)
		}
	}
	return values
}

func (b *backup) forget(id keytable.ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i, known := b.positions[id]; known {
		b.cells[i].spent, b.cells[i].expires = 0, 0
	}
}

func (b *backup) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.positions, b.cells = map[keytable.ID]int{}, nil
}
