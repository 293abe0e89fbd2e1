// Package breaker fails fast for resources that keep failing.
//
// A [Set] tracks a bounded number of resources by name. When enough of a
// resource's recent calls fail, its breaker opens and refuses calls; after a
// pause it is half-open and admits a probe, whose success closes it. Failures
// that come from one key open the breaker for that key alone.
//
// The Set counts outcomes itself and makes a gobreaker only for a breaker that
// has opened, which keeps healthy calls cheap. It starts no goroutines and needs
// no upkeep, but is several times faster if its owner calls [Set.Tick].
package breaker

import (
	"context"
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Outcome is how an admitted call ended.
type Outcome uint8

// The outcomes. Any other value counts as Ignored.
const (
	Success Outcome = iota
	Failure
	Ignored // says nothing of the resource's health
)

// OutcomeOf returns Success for nil, Ignored for the caller's own cancellation
// and Failure for any other error, a missed deadline included.
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Success
	case errors.Is(err, context.Canceled):
		return Ignored
	default:
		return Failure
	}
}

// Set holds a breaker for each resource. It is safe for concurrent use.
type Set struct {
	settings Settings
	seed     maphash.Seed
	start    time.Time
	table    table
	ticked   atomic.Bool

	_       [cacheLine]byte
	probes  atomic.Uint64 // the number of the latest probe
	tracked atomic.Int64
}

// NewSet returns a Set with every breaker closed.
func NewSet(settings Settings) (*Set, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	settings = settings.withDefaults()
	return &Set{
		settings: settings,
		seed:     maphash.MakeSeed(),
		start:    time.Now(),
		table:    newTable(settings.MaxResources),
	}, nil
}

func (s *Set) now() time.Duration { return time.Since(s.start) }

// hash is never zero, nor is its low half: zero marks a free cell, and is noKey.
func (s *Set) hash(name string) uint64 { return maphash.String(s.seed, name) | 1 }

func (s *Set) announce(c transition) {
	if c.from != c.to && s.settings.OnChange != nil {
		s.settings.OnChange(c.resource, c.from, c.to)
	}
}

// Permit is the right to make one call. The zero Permit reports nothing.
type Permit struct {
	set      *Set
	resource uint64
	probe    uint64 // 0 for an ordinary call
	admission
}

// admission is nested because the compiler keeps a struct in registers only if it
// has at most four fields.
type admission struct {
	key   keyID
	epoch uint32
}

// Allow decides whether key may call resource now. If so, report the call's
// end with [Permit.Done]. If not, retryAfter is the time until key can next
// be admitted as a probe; a probe already running may end the wait sooner or,
// by failing, extend it.
//
// Allow keeps no reference to either string.
func (s *Set) Allow(resource, key string) (p Permit, retryAfter time.Duration, ok bool) {
	id := s.hash(resource)
	r := s.table.row(id)
	res := r.find(id)
	if res == nil {
		if res = s.track(r, id, resource); res == nil {
			return Permit{set: s, resource: id, admission: admission{key: keyID(s.hash(key))}}, 0, true
		}
	}
	epoch := res.epoch.Load()
	if res.skipKeys.Load() {
		return Permit{set: s, resource: id, admission: admission{noKey, epoch}}, 0, true
	}
	caller := keyID(s.hash(key))
	if d := res.deadlines.Load(); d != nil && d.resource == id {
		if openUntil, applies := d.check(caller); applies {
			if wait := openUntil - s.now(); wait > 0 {
				return Permit{}, wait, false
			}
			return s.allowProbe(r, Permit{set: s, resource: id, admission: admission{key: caller}})
		}
	}
	return Permit{set: s, resource: id, admission: admission{caller, epoch}}, 0, true
}

// track starts counting for a resource, or returns nil if it gets no cell in the table.
func (s *Set) track(r *row, resource uint64, name string) *resourceState {
	if !s.table.worthAdding(r, resource) {
		return nil
	}
	res, evicted := s.add(r, resource, name)
	s.announce(evicted)
	return res
}

func (s *Set) allowProbe(r *row, p Permit) (_ Permit, wait time.Duration, ok bool) {
	s.update(r, p.resource, func(res *resourceState, now time.Duration) {
		p.epoch = res.epoch.Load()
		if c := res.breakerFor(p.key); c != nil {
			p.probe, wait = c.admit(s, p.key, now)
		}
	})
	if wait > 0 {
		return Permit{}, wait, false
	}
	return p, 0, true
}

// Done reports how the call ended and empties p, so that a second Done does
// nothing. Report through one copy of a Permit only.
func (p *Permit) Done(outcome Outcome) {
	s := p.set
	if s == nil {
		return
	}
	p.set = nil
	r := s.table.row(p.resource)
	var mask uint32
	if p.probe == 0 {
		res := r.find(p.resource)
		if res == nil || outcome >= Ignored {
			return
		}
		if outcome == Success {
			if mask = res.sampleMask.Load(); mask != 0 && rand.Uint32()&mask != 0 {
				return
			}
		}
	}
	s.report(r, *p, outcome, int64(mask)+1)
}

func (s *Set) report(r *row, p Permit, outcome Outcome, weight int64) {
	s.update(r, p.resource, func(res *resourceState, now time.Duration) {
		if p.probe != 0 {
			res.recordProbe(s, p, outcome, now)
		} else {
			res.record(s, p, outcome, weight, now)
		}
	})
}

// update applies a call's effect to the resource's state, if it is tracked, and
// tells the listener once the lock is released.
func (s *Set) update(r *row, resource uint64, apply func(res *resourceState, now time.Duration)) {
	var changed transition
	r.mu.Lock()
	if res := r.find(resource); res != nil {
		now := s.now()
		res.lastSeen = now
		apply(res, now)
		changed = res.moveTo(res.state(now))
	}
	r.mu.Unlock()
	s.announce(changed)
}

// Tick is optional upkeep. An owner that calls it should do so once at the
// start, and then at least about once a second for as long as the Set is used.
//
// From the first Tick on, a busy resource's successes are sampled, which spares
// nearly all of them a lock and a clock read. Each Tick returns to exact counts,
// in case traffic has fallen, and forgets resources that have long been idle.
func (s *Set) Tick() {
	s.ticked.Store(true)
	now := s.now()
	longAgo := now - s.settings.forgetAfter()
	var changes []transition
	s.each(func(res *resourceState) bool {
		if res.successesSinceTick > 0 || res.failedSinceTick {
			res.countExactly()
		}
		res.closeIdle(longAgo)
		if len(res.opened) > 0 || res.announced != Closed {
			// Read the clock again: an older time could undo a transition that a call has announced since.
			changes = append(changes, res.moveTo(res.state(s.now())))
		}
		return len(res.opened) > 0 || res.lastSeen > longAgo
	})
	for _, c := range changes {
		s.announce(c)
	}
}
