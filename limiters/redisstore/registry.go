package redisstore

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// This file is the registry's content, and the rules by which a node finds its service in it.

const (
	// rolloutTime is how long two policies, or two services, may overlap and still be one rollout.
	rolloutTime = 10 * time.Minute
	// seenEvery is how exactly the registry knows when a policy was last in force.
	seenEvery = time.Minute
	// serviceGrace is how long a service is remembered once its last quota is back.
	serviceGrace = 24 * time.Hour

	// Past these bounds, a service forgets its oldest.
	maxPolicies     = 32
	maxOrigins      = 256
	maxRules        = 20_000
	maxPredecessors = 4
)

// registry has the services that use the default prefix, by their ids. Times are Redis's.
type registry map[string]*service

type service struct {
	Born time.Time `json:"born"`
	// Expires is when nothing that it has spent counts any more.
	Expires time.Time `json:"expires"`
	// PlainNodes says that its nodes are counted under the key with no service in its name.
	PlainNodes bool `json:"plain_nodes,omitempty"`
	// Policies is by fingerprint, Rules by rule id, and Origins by an origin's hash.
	Policies     map[string]policyRecord `json:"policies"`
	Rules        map[uint64]ruleRecord   `json:"rules"`
	Origins      map[string]originRecord `json:"origins"`
	Predecessors []predecessor           `json:"predecessors,omitempty"`
}

type policyRecord struct {
	Shape string    `json:"shape"`
	Since time.Time `json:"since"`
	Seen  time.Time `json:"seen"`
}

type ruleRecord struct {
	Shape string `json:"shape"`
	// Plain says that the rule has the keys with no service in their names.
	Plain bool      `json:"plain,omitempty"`
	Since time.Time `json:"since"`
}

// originRecord is the latest node to come from an origin.
type originRecord struct {
	Process string    `json:"process"`
	Node    []byte    `json:"node"`
	Since   time.Time `json:"since"`
}

// predecessor is a service that may be this one under an earlier policy. While it has no live
// node, a caller has spent at least what it spent there. Its keys are never written, so a wrong
// guess does it no harm.
type predecessor struct {
	// Service is empty for the state of a release that had no registry. Rules then has the
	// ids of the rules that inherit it.
	Service string    `json:"service"`
	Rules   []uint64  `json:"rules,omitempty"`
	Since   time.Time `json:"since"`
	Expires time.Time `json:"expires"`
}

// oldestFirst returns the services' ids in an order on which all nodes agree.
func (r registry) oldestFirst() []string {
	return slices.SortedFunc(maps.Keys(r), func(a, b string) int { return cmp.Or(r[a].Born.Compare(r[b].Born), cmp.Compare(a, b)) })
}

func (r registry) where(fits func(*service) bool) []string {
	return slices.DeleteFunc(r.oldestFirst(), func(id string) bool { return !fits(r[id]) })
}

func (r registry) withPolicy(fingerprint string) string {
	return cmp.Or(r.where(func(s *service) bool { _, has := s.Policies[fingerprint]; return has })...)
}

func (r registry) plainNodesTaken() bool {
	return len(r.where(func(s *service) bool { return s.PlainNodes })) > 0
}

func (r registry) plainRuleTaken(rule uint64) bool {
	for _, s := range r {
		if s.Rules[rule].Plain {
			return true
		}
	}
	return false
}

// nodesNamespace is where a service's nodes are counted.
func (r registry) nodesNamespace(id string) string {
	if s := r[id]; s != nil && s.PlainNodes {
		return ""
	}
	return id
}

// add makes a service, whose predecessors are those that have lately had a policy of that shape.
func (r registry) add(id, shape string, now time.Time) {
	s := &service{Born: now, Policies: map[string]policyRecord{}, Rules: map[uint64]ruleRecord{}, Origins: map[string]originRecord{}}
	for _, other := range r.oldestFirst() {
		// Nodes know Redis's time only roughly, but the registry takes its changes one by one.
		if !s.Born.After(r[other].Born) {
			s.Born = r[other].Born.Add(time.Millisecond)
		}
		if slices.ContainsFunc(slices.Collect(maps.Values(r[other].Policies)), func(p policyRecord) bool { return p.Shape == shape }) {
			s.follow(other, r[other], now)
		}
	}
	r[id] = s
}

// follow makes another service a predecessor, and with it any unregistered state that it inherits.
func (s *service) follow(id string, other *service, now time.Time) {
	for _, p := range append(slices.Clone(other.Predecessors), predecessor{Service: id, Expires: other.Expires}) {
		if p.Service == "" || p.Service == id {
			p.Since = now
			s.Predecessors = append(slices.DeleteFunc(s.Predecessors, func(old predecessor) bool { return old.Service == p.Service }), p)
		}
	}
	s.Predecessors = s.Predecessors[max(len(s.Predecessors)-maxPredecessors, 0):]
}

// reinstate puts back a service that the registry has lost, less what others have taken since.
func (r registry) reinstate(id string, s *service) {
	s.PlainNodes = s.PlainNodes && !r.plainNodesTaken()
	for rule, record := range s.Rules {
		record.Plain = record.Plain && !r.plainRuleTaken(rule)
		s.Rules[rule] = record
	}
	r[id] = s
}

// note records that a policy is in force.
func (s *service) note(p *sharedPolicy, now time.Time) {
	record, known := s.Policies[p.fingerprint]
	if !known || now.Sub(record.Seen) > rolloutTime {
		record = policyRecord{Shape: p.shape, Since: now}
	}
	if now.Sub(record.Seen) >= seenEvery {
		record.Seen = now
		if expires := now.Add(p.life + serviceGrace); expires.After(s.Expires) {
			s.Expires = expires
		}
	}
	s.Policies[p.fingerprint] = record
	forgetOldest(s.Policies, maxPolicies, func(p policyRecord) time.Time { return p.Seen })
	forgetOldest(s.Origins, maxOrigins, func(o originRecord) time.Time { return o.Since })
	forgetOldest(s.Rules, maxRules, func(r ruleRecord) time.Time { return r.Since })
	s.Predecessors = slices.DeleteFunc(s.Predecessors, func(p predecessor) bool { return now.After(p.Expires) })
}

// diverged reports whether another of the service's policies has been in force beside this one
// for longer than a rollout takes.
func (s *service) diverged(fingerprint string) bool {
	own := s.Policies[fingerprint]
	for other, p := range s.Policies {
		if other != fingerprint && min(p.Seen.Sub(own.Since), p.Seen.Sub(p.Since)) > rolloutTime {
			return true
		}
	}
	return false
}

func forgetOldest[K comparable, V any](m map[K]V, most int, at func(V) time.Time) {
	if len(m) > most {
		for _, k := range slices.SortedFunc(maps.Keys(m), func(a, b K) int { return at(m[a]).Compare(at(m[b])) })[:len(m)-most] {
			delete(m, k)
		}
	}
}

// inheritance returns the namespace from which each of a service's rules inherits, if it does.
func (r registry) inheritance(s *service, p predecessor) map[uint64]string {
	from := map[uint64]string{}
	for _, rule := range p.Rules {
		from[rule] = ""
	}
	if other := r[p.Service]; other != nil {
		for rule, record := range other.Rules {
			if record.Shape != s.Rules[rule].Shape {
				continue
			}
			if from[rule] = p.Service; record.Plain {
				from[rule] = ""
			}
		}
	}
	return from
}
