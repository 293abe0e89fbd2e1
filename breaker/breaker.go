// Package breaker fails fast for resources that keep failing.
//
// A [Set] tracks a bounded number of resources by name. When a resource's
// calls keep failing, its breaker opens and refuses calls; after a
// pause it is half-open and admits a probe, whose success closes it. Failures
// that come from a few keys open the breaker for those keys alone.
//
// A Set starts no goroutines and needs no upkeep, but is several times faster if
// its owner calls [Set.Tick].
package breaker

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/circuit"
)

type (
	// Settings configures a [Set]. Its fields are FailureRatio, MinRequests, Window,
	// OpenFor, ProbeTimeout, MaxResources and OnChange. A zero field takes its default.
	Settings = circuit.Settings
	// Permit is the right to make one call. Its method Done(Outcome) reports how
	// the call ended; a second Done does nothing, nor does that of the zero Permit.
	Permit = circuit.Permit
	// Outcome is how an admitted call ended.
	Outcome = circuit.Outcome
	// State is the position of a breaker.
	State = circuit.State
	// Status describes a resource that is open or half-open.
	Status = circuit.Status
)

// The outcomes. Any other value counts as Ignored.
const (
	Success = circuit.Success
	Failure = circuit.Failure
	Ignored = circuit.Ignored // says nothing of the resource's health
)

// The states.
const (
	Closed   = circuit.Closed   // calls pass
	Open     = circuit.Open     // calls are refused
	HalfOpen = circuit.HalfOpen // a probe may pass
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
	config *circuit.Config
	seed   maphash.Seed
	table  table
	ticked atomic.Bool

	_       [cacheLine]byte
	tracked atomic.Int64
}

// NewSet returns a Set with every breaker closed.
func NewSet(settings Settings) (*Set, error) {
	config, err := circuit.NewConfig(settings)
	if err != nil {
		return nil, err
	}
	return &Set{config: config, seed: maphash.MakeSeed(), table: newTable(config.MaxResources)}, nil
}

// hash is never zero, nor is its low half: zero marks a free cell.
func (s *Set) hash(name string) uint64 { return maphash.String(s.seed, name) | 1 }

// Allow decides whether key may call resource now. If so, report the call's
// end with the Permit's Done. If not, retryAfter is the time until key can next
// be admitted as a probe; a probe already running may end the wait sooner or,
// by failing, extend it.
//
// Allow keeps no reference to either string.
func (s *Set) Allow(resource, key string) (p Permit, retryAfter time.Duration, ok bool) {
	id := s.hash(resource)
	r := s.table.row(id)
	e := r.find(id)
	if e == nil && s.table.worthAdding(r, id) {
		e = s.add(r, id, resource)
	}
	if e == nil {
		return Permit{}, 0, true
	}
	p, retryAfter, ok = e.circuit.Allow(key)
	if e.resource.Load() != id { // the entry has just gone to another resource
		p.Done(Ignored)
		return Permit{}, 0, true
	}
	return p, retryAfter, ok
}

func (s *Set) find(resource string) *entry {
	id := s.hash(resource)
	return s.table.row(id).find(id)
}

// RetryAfter is what [Set.Allow] would return for it, or 0 if the call would be
// admitted. It takes no probe, and starts to track no resource.
func (s *Set) RetryAfter(resource, key string) time.Duration {
	if e := s.find(resource); e != nil {
		return e.circuit.RetryAfter(key)
	}
	return 0
}

// State returns the state of resource's breaker, which may concern only some keys.
func (s *Set) State(resource string) State {
	if e := s.find(resource); e != nil {
		status, _ := e.circuit.Status()
		return status.State
	}
	return Closed
}

// Tripped lists the resources that are open or half-open for any key, by name.
func (s *Set) Tripped() []Status {
	var all []Status
	for e := range s.table.entries {
		if status, tripped := e.circuit.Status(); tripped {
			all = append(all, status)
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return strings.Compare(a.Resource, b.Resource) })
	return all
}

// Len returns the number of resources being tracked, at most MaxResources.
func (s *Set) Len() int { return int(s.tracked.Load()) }

// Tick is optional upkeep. An owner that calls it should do so once at the
// start, and then at least about once a second for as long as the Set is used.
//
// From the first Tick on, a busy resource's successes are sampled, which spares
// nearly all of them a lock and a clock read. Tick also forgets resources that
// have long been idle.
func (s *Set) Tick() {
	s.ticked.Store(true)
	for e := range s.table.entries {
		e.circuit.Tick()
	}
	s.forgetIdle()
}
