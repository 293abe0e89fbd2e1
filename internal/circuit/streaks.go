package circuit

import (
	"math"
	"slices"
	"time"
)

const (
	// maxStreaks keys have their streaks followed. A new one replaces the shortest.
	maxStreaks = 32
	// exactFrom is the length of a streak from which sampling must not miss the success that ends it.
	exactFrom = 4
	// byChance is the probability below which a streak is not put down to luck.
	byChance = 1e-6
)

// streak is a key's failures since its last success.
type streak struct {
	key         keyID
	length      int64
	first, last time.Duration
}

// streaks holds the longest streaks of a resource's keys.
type streaks []streak

// extend adds a failure to key's streak. A streak that has paused for a window starts again.
func (s *streaks) extend(key keyID, now, window time.Duration) streak {
	s.expire(now - window)
	i := s.index(key)
	if i < 0 {
		if len(*s) == maxStreaks {
			s.end(slices.MinFunc(*s, func(a, b streak) int { return int(a.length - b.length) }).key)
		}
		i, *s = len(*s), append(*s, streak{key: key, first: now})
	}
	own := &(*s)[i]
	own.length, own.last = own.length+1, now
	return *own
}

func (s *streaks) index(key keyID) int {
	return slices.IndexFunc(*s, func(own streak) bool { return own.key == key })
}

// end forgets key's streak and returns its length.
func (s *streaks) end(key keyID) (length int64) {
	if i := s.index(key); i >= 0 {
		length = (*s)[i].length
		*s = slices.Delete(*s, i, i+1)
	}
	return length
}

func (s *streaks) expire(before time.Duration) {
	*s = slices.DeleteFunc(*s, func(own streak) bool { return own.last <= before })
}

// filter is a Bloom filter of the keys whose successes must all be seen.
func (s *streaks) filter() (bits uint64) {
	for _, own := range *s {
		if own.length >= exactFrom {
			bits |= own.key.bit()
		}
	}
	return bits
}

// recoveries remembers the streaks that a success has ended within the window.
type recoveries struct{ streaks, failures window }

func (r *recoveries) add(step, length int64) {
	if length > 0 {
		r.streaks.add(step, 1)
		r.failures.add(step, length)
	}
}

// explain reports whether a streak may be one more of those that end by themselves,
// as in a service that sheds its excess. Where those are common, a streak means an
// outage only if it is too long for chance, and also outlasts a rate limiter's period.
func (r *recoveries) explain(config *Config, length, successes int64, lasted, now time.Duration) bool {
	step := config.step(now)
	failures := r.failures.sum(step)
	if common := failures > max(int64(config.MinRequests)/4, successes/10); !common {
		return false
	}
	goesOn := float64(failures) / float64(failures+r.streaks.sum(step))
	return lasted < config.outage() || math.Pow(goesOn, float64(length)) > byChance
}
