package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// This file keeps a node in its service, when no prefix names that. docs/cluster.md has the rules.

const (
	revisionBytes = 16
	// noService is the namespace in which nodes are counted until they have a shared rule.
	noService = "none"
)

var (
	//go:embed registry.lua
	registrySource string
	//go:embed live.lua
	liveSource string
)

// membership is what a node knows of its service and the registry.
type membership struct {
	registryScript, liveScript *rueidis.Lua

	// mu is held during a visit to the registry.
	mu sync.Mutex
	// text is the registry as last read or written.
	text string
	// id is the node's service, and record its entry then, to put back if Redis loses it.
	id     string
	record *service
	// left is the service that a change of policy last took it out of.
	left string
	// registered is the policy that the registry was last seen to have. The node looks through
	// it again at due, even if it has not changed.
	registered *sharedPolicy
	due        time.Time
	warned     bool
}

// SetPolicy finds the service that the policy belongs to, and so the keys that its rules count
// in. If Redis does not say in time, calls go to the local fallback until it has.
func (s *Store) SetPolicy(p keytable.Policy) {
	if !s.named {
		s.policy.Store(newSharedPolicy(p))
	} else if s.unsynced.keys.Load() == 0 {
		return
	}
	conn := s.conn.Load()
	if conn == nil {
		s.unplaced.Store(!s.named)
		return
	}
	ctx, cancel := context.WithTimeout(conn.ctx, 2*s.backgroundTimeout())
	defer cancel()
	if err := s.join(ctx, conn); err != nil {
		s.unplaced.Store(true)
		conn.fail(err)
		return
	}
	// The first call should find the nodes counted, and what the state file had unsynced sent.
	conn.flush(ctx)
}

// resumeService notes the service in the state file. What else the file has waits until the
// node has its place.
func (s *Store) resumeService(id string) {
	if !s.named {
		s.unplaced.Store(true)
		s.member.mu.Lock()
		defer s.member.mu.Unlock()
		s.member.id = id
		s.placement.Store(&placement{service: id, nodesKey: nodesKey(s.prefix, noService)})
	}
}

// followRegistry keeps the node's place up to date while the connection lasts.
func (s *Store) followRegistry(conn *connection) {
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-conn.ctx.Done():
			return
		case <-ticker.C:
		}
		// A node that has its place keeps it, and tries again.
		if err := s.join(conn.ctx, conn); err != nil && s.unplaced.Load() {
			conn.fail(err)
		}
	}
}

// join registers the node's policy, and sets its placement.
func (s *Store) join(ctx context.Context, conn *connection) error {
	m := &s.member
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 2*s.backgroundTimeout())
	defer cancel()
	v := visit{Store: s, ctx: ctx, conn: conn, policy: s.policy.Load(), began: time.Now(), now: s.clockAt(s.elapsed()).UTC().Round(time.Millisecond)}
	if v.policy == nil {
		return nil
	}
	current, err := v.exchange()
	if err != nil {
		return err
	}
	if !current || m.registered != v.policy || !v.now.Before(m.due) {
		for done := false; !done; {
			if done, err = v.register(); err != nil {
				return err
			}
		}
	}
	// SetPolicy may have given up on a later policy meanwhile.
	if s.unplaced.Store(false); s.policy.Load() != v.policy {
		s.unplaced.Store(true)
	}
	return nil
}

// visit is one look at the registry.
type visit struct {
	*Store
	ctx    context.Context
	conn   *connection
	policy *sharedPolicy
	// now is Redis's time when the visit began, and began the node's.
	now, began time.Time
	// running is a node that has sent a heartbeat during the visit.
	running string
	// sample is nil until the plain keys have been looked at.
	sample sample
}

// exchange stores a value and its life, if given, and reports whether the node had the present
// registry. If it had not, nothing is stored, and now it has.
func (v *visit) exchange(update ...string) (current bool, err error) {
	m := &v.member
	arguments := append([]string{m.text[:min(len(m.text), revisionBytes)]}, update...)
	reply, err := m.registryScript.Exec(v.ctx, v.conn.registry, []string{v.prefix + formatVersion + "services"}, arguments).ToMessage()
	if err != nil || reply.IsInt64() {
		return true, err
	}
	m.text, err = reply.ToString()
	m.due = time.Time{}
	return false, err
}

// askLive runs live.lua.
func (v *visit) askLive(namespace, node string) (int64, error) {
	arguments := []string{strconv.Itoa(int(flag(v.conn.hasRedisClock))), node}
	return v.member.liveScript.Exec(v.ctx, v.conn.registry, []string{nodesKey(v.prefix, namespace)}, arguments).AsInt64()
}

func (v *visit) hasLiveNode(namespace string) (bool, error) {
	nodes, err := v.askLive(namespace, "")
	return nodes > 0, err
}

// isRunning waits for a node's next heartbeat, since one that has just been killed is still counted.
func (v *visit) isRunning(namespace, node string) (bool, error) {
	first, err := v.askLive(namespace, node)
	for latest := first; err == nil && latest > 0 && time.Since(v.began) < 2*heartbeatEvery; {
		time.Sleep(heartbeatEvery / 10)
		if latest, err = v.askLive(namespace, node); latest > first {
			v.running = node
			break
		}
	}
	return v.running == node, err
}

// read returns the registry's live services. A damaged one has none, and each node puts its own back.
func (v *visit) read() (r registry, text string) {
	text = v.member.text[min(len(v.member.text), revisionBytes):]
	if json.Unmarshal([]byte(text), &r) != nil || r == nil {
		r = registry{}
	}
	maps.DeleteFunc(r, func(_ string, s *service) bool {
		return s == nil || s.Policies == nil || s.Rules == nil || s.Origins == nil || v.now.After(s.Expires)
	})
	return r, text
}

// register is not done if another node has changed the registry meanwhile.
func (v *visit) register() (done bool, err error) {
	m := &v.member
	r, before := v.read()
	if r[m.id] == nil && m.record != nil {
		r.reinstate(m.id, m.record)
	}
	id, err := v.choose(r)
	if err != nil {
		return false, err
	}
	isNew := id == ""
	if isNew {
		// If the registry has lost the state file's service, its other nodes will look for that id.
		id = cmp.Or(m.id, strings.ToLower(rand.Text()[:8]))
		r.add(id, v.policy.shape, v.now)
	}
	s := r[id]
	// Nodes with different policies would otherwise take turns to write.
	if m.registered != v.policy || m.id != id || v.lacksRules(s) {
		s.Origins[v.origin.hash] = originRecord{v.origin.process, []byte(v.script.node), v.now}
		if err := r.claim(s, v.policy, v.now, v.samplePlainKeys); err != nil {
			return false, err
		}
	}
	s.note(v.policy, v.now)
	place, err := v.place(r, id)
	if err != nil {
		return false, err
	}
	if done, err = v.write(r, before); !done || err != nil {
		return false, err
	}
	v.report(r, id, isNew, place)
	if m.id != id && m.registered != v.policy {
		m.left = m.id
	}
	m.id, m.record, m.registered, m.due = id, s, v.policy, v.now.Add(seenEvery)
	if len(s.Predecessors) > 0 {
		m.due = v.now
	}
	v.placement.Store(place)
	return true, nil
}

func (v *visit) lacksRules(s *service) bool {
	for id := range v.policy.rules {
		if _, has := s.Rules[id]; !has {
			return true
		}
	}
	return false
}

// choose returns the node's service, or "" if it needs a new one.
func (v *visit) choose(r registry) (string, error) {
	own, known := v.member.id, r.withPolicy(v.policy.fingerprint)
	switch {
	case r[own] == nil && known == "":
		return v.byOrigin(r)
	case r[own] == nil || own == known:
		return known, nil
	case known == "":
		return own, nil
	}
	// Nodes with one policy are one service. The node keeps its own, and takes the policy into it,
	// unless the other is older and running, or is the one that it came from.
	live, err := v.hasLiveNode(r.nodesNamespace(known))
	order := r.oldestFirst()
	if known != v.member.left && (!live || slices.Index(order, own) < slices.Index(order, known)) {
		delete(r[known].Policies, v.policy.fingerprint)
		own, known = known, own
	}
	r[known].follow(own, r[own], v.now)
	return known, err
}

// byOrigin returns the one service whose node this one takes over from, or "".
func (v *visit) byOrigin(r registry) (string, error) {
	ids := r.where(func(s *service) bool { _, has := s.Origins[v.origin.hash]; return has })
	if len(ids) != 1 {
		return "", nil
	}
	earlier := r[ids[0]].Origins[v.origin.hash]
	if earlier.Process == v.origin.process {
		return "", nil
	}
	if !v.origin.replicated {
		if running, err := v.isRunning(r.nodesNamespace(ids[0]), string(earlier.Node)); running || err != nil {
			return "", err
		}
	}
	return ids[0], nil
}

func (v *visit) samplePlainKeys() (_ sample, err error) {
	if v.sample == nil {
		v.sample, err = samplePlainKeys(v.ctx, v.conn.registry, v.prefix)
	}
	return v.sample, err
}

// place returns a service's placement, and drops the predecessors that have outlived a rollout.
func (v *visit) place(r registry, id string) (*placement, error) {
	s := r[id]
	p := &placement{service: id, nodesKey: nodesKey(v.prefix, r.nodesNamespace(id)), plain: map[uint64]bool{}, inherited: map[uint64][]string{}}
	for rule, record := range s.Rules {
		p.plain[rule] = record.Plain
	}
	var kept []predecessor
	for _, earlier := range s.Predecessors {
		live, err := v.hasLiveNode(r.nodesNamespace(earlier.Service))
		if err != nil {
			return nil, err
		}
		if !live || v.now.Sub(earlier.Since) < rolloutTime {
			kept = append(kept, earlier)
		}
		for rule, from := range r.inheritance(s, earlier) {
			if !live && from != p.namespace(rule) {
				p.inherited[rule] = append(p.inherited[rule], from)
			}
		}
	}
	s.Predecessors = kept
	return p, nil
}

func (v *visit) write(r registry, before string) (done bool, err error) {
	text, err := json.Marshal(r)
	if err != nil || string(text) == before {
		return true, err
	}
	var life time.Duration
	for _, s := range r {
		life = max(life, s.Expires.Sub(v.now))
	}
	value := rand.Text()[:revisionBytes] + string(text)
	if done, err = v.exchange(value, strconv.Itoa(int(life/time.Second)+1)); done && err == nil {
		v.member.text = value
	}
	return done, err
}

// report logs what an operator may want to overrule with a prefix.
func (v *visit) report(r registry, id string, isNew bool, place *placement) {
	m, logger := &v.member, v.logger.With("service", id)
	if isNew && (len(r) > 1 || !r[id].PlainNodes) {
		logger.Info("this policy is a new service in Redis, with quotas of its own: to share another's, give both the same --redis-prefix")
	} else if m.record != nil && m.id != id {
		logger.Info("another service has this very policy, so this node has joined it", "left", m.id)
	}
	if inherits := len(place.inherited) > 0; inherits && len(v.placement.Load().inherited) == 0 {
		logger.Info("a service with the same shared rules has stopped, so what was spent there counts here: if it is another service, give each its own --redis-prefix")
	}
	diverged := r[id].diverged(v.policy.fingerprint)
	if diverged && !m.warned {
		logger.Warn("nodes with different policies have long shared this service's quotas: if they are two services, give each its own --redis-prefix")
	}
	m.warned = diverged
}
