package redisstore

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// The plain keys may hold state that no service has registered: that of the first release, or
// of nodes that were given the default prefix. A sample of them shows whose it is.

const (
	// sampleKeys and sampleTime bound the search.
	sampleKeys = 2000
	sampleTime = 500 * time.Millisecond
	scanCount  = 1000
)

// likeness is how well a rule fits what is stored under its id.
type likeness uint8

const (
	nothingStored likeness = iota
	otherShape
	sameShape
	sameLimit
)

// sample has the limits under which the plain keys of each rule id are counted.
type sample map[uint64][]ratelimit.Spec

func (s sample) likeness(id uint64, rule sharedRule) (l likeness) {
	for _, stored := range s[id] {
		switch {
		case slices.ContainsFunc(rule.limits, func(own ratelimit.Spec) bool { return readSpec(newStoredLimit(own).header) == stored }):
			return sameLimit
		case slices.ContainsFunc(rule.limits, func(own ratelimit.Spec) bool { return own.Algorithm == stored.Algorithm && own.Period == stored.Period }):
			l = sameShape
		default:
			l = max(l, otherShape)
		}
	}
	return l
}

// claim records the rules of p in a service. One that is new to it gets the plain keys, unless
// another service has them or they seem to hold another's state. take is called only if needed.
func (r registry) claim(s *service, p *sharedPolicy, now time.Time, take func() (sample, error)) error {
	var free []uint64
	isNew := len(s.Rules) == 0
	for id, rule := range p.rules {
		record, known := s.Rules[id]
		if !known {
			if record.Since = now; !r.plainRuleTaken(id) {
				free = append(free, id)
			}
		}
		record.Shape = rule.shape
		s.Rules[id] = record
	}
	if len(free) == 0 {
		return nil
	}
	stored, err := take()
	if err != nil {
		return err
	}
	best, inherits := nothingStored, predecessor{Since: now, Expires: now.Add(p.life)}
	for _, id := range free {
		best = max(best, stored.likeness(id, p.rules[id]))
	}
	for _, id := range free {
		record, l := s.Rules[id], stored.likeness(id, p.rules[id])
		record.Plain = best == nothingStored || best == sameLimit && l != otherShape
		if s.Rules[id] = record; !record.Plain && l == sameShape {
			inherits.Rules = append(inherits.Rules, id)
		}
	}
	if len(inherits.Rules) > 0 {
		s.Predecessors = append(s.Predecessors, inherits)
	}
	if isNew && (best == sameLimit || len(stored) == 0) {
		s.PlainNodes = !r.plainNodesTaken()
	}
	return nil
}

// samplePlainKeys finds nothing on a server that refuses SCAN.
func samplePlainKeys(ctx context.Context, client rueidis.Client, prefix string) (sample, error) {
	start, servers := prefix+formatVersion+"q:", client.Nodes()
	var keys []string
	for _, server := range servers {
		most, until := len(keys)+sampleKeys/len(servers), time.Now().Add(sampleTime/time.Duration(len(servers)))
		for cursor, more := uint64(0), true; more; {
			// A server that is lost or refuses has no say. The others' keys are as good a sample.
			page, err := server.Do(ctx, server.B().Scan().Cursor(cursor).Match(start+"*").Count(scanCount).Build()).AsScanEntry()
			keys, cursor = append(keys, page.Elements...), page.Cursor
			more = err == nil && cursor != 0 && len(keys) < most && time.Now().Before(until)
		}
	}
	reads := make(rueidis.Commands, len(keys))
	for i, key := range keys {
		reads[i] = client.B().Mget().Key(key).Build()
	}
	found := sample{}
	for i, result := range client.DoMulti(ctx, reads...) {
		values, err := result.AsStrSlice()
		if err != nil {
			return nil, err
		}
		rule, _, _ := strings.Cut(strings.TrimPrefix(keys[i], start), ":")
		if id, err := strconv.ParseUint(rule, 16, 64); err == nil && len(values) == 1 && len(values[0]) >= headerBytes {
			if spec := readSpec(values[0]); !slices.Contains(found[id], spec) {
				found[id] = append(found[id], spec)
			}
		}
	}
	return found, ctx.Err()
}
