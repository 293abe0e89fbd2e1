package law

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// maxClimb bounds the calls kept of one climb. Past it every other one is dropped.
	maxClimb = 512
	// A concurrency that has lasted this long, and this many latencies, is the usual one.
	climbTime      = time.Second
	climbLatencies = 6
	// This share of its calls must have ended too, or a deep queue would be usual before it could show.
	settledShare = 0.6
	// surgeScore is the evidence, in standard deviations, that shows a surge to be queueing.
	surgeScore = 3.1
)

// surge watches a sudden climb in the concurrency. The curve waits for calls to
// settle, and in that time a queue can grow by seconds; but calls that are
// still running already tell by their age.
//
// It looks only at calls admitted since the concurrency left its usual range. If the
// service has merely slowed down, or has room for them all, they are alike. If
// they queue, each is slower than the one before.
type surge struct {
	usual average
	climb []entry
	// Of the calls of this climb, one in every stride is kept.
	seen, stride int
	// ranked holds the calls of the last test.
	ranked []rankedCall
}

type rankedCall struct {
	duration, concurrency float64
	succeeded             bool
}

func (u *surge) climbing() bool { return len(u.climb) > 0 }

// usualTop is the highest concurrency that chance alone often reaches.
func (u *surge) usualTop() int { return int(u.usual.mean + 1.5*math.Sqrt(u.usual.mean)) }

func (u *surge) record(s Sample, typical time.Duration) {
	if u.climbing() && typical > 0 && s.Now-u.climb[0].At > max(climbTime, climbLatencies*typical) && u.settled() {
		u.endClimb()
	}
	for _, start := range s.Started {
		if start.Concurrency <= u.usualTop() {
			// It follows slowly, over some rounds of calls, or it would follow a surge.
			u.usual.add(float64(start.Concurrency), 64+4*u.usual.mean)
			u.climb = u.climb[:0]
		} else {
			u.extend(start)
		}
	}
	for _, end := range s.Ended {
		i, found := slices.BinarySearchFunc(u.climb, end.Number, func(e entry, n uint64) int { return cmp.Compare(e.Number, n) })
		if found {
			u.climb[i].end(end)
		}
	}
}

// endClimb takes the concurrency that a climb has reached for the usual one.
func (u *surge) endClimb() {
	if u.climbing() {
		u.usual.mean, u.climb = float64(u.climb[len(u.climb)-1].Concurrency), u.climb[:0]
	}
}

func (u *surge) settled() bool {
	ended := 0
	for i := range u.climb {
		if u.climb[i].ended {
			ended++
		}
	}
	return float64(ended) >= settledShare*float64(len(u.climb))
}

func (u *surge) extend(start Start) {
	if !u.climbing() {
		u.seen, u.stride = 0, 1
	}
	if len(u.climb) == maxClimb {
		for i := range maxClimb / 2 {
			u.climb[i] = u.climb[2*i]
		}
		u.climb, u.stride = u.climb[:maxClimb/2], 2*u.stride
	}
	if u.seen%u.stride == 0 {
		u.climb = append(u.climb, entry{Start: start})
	}
	u.seen++
}

// showsQueueing reports whether latency rises along the climb so fast that a call
// admitted now would use up half its allowance, and be a quarter slower. It
// also says in which view it saw that.
func (u *surge) showsQueueing(c Config, s Sample, typical time.Duration, twoKinds bool) (in view, shows bool) {
	if len(s.Ended) == 0 || len(u.climb) < 8 || s.InFlight <= u.climb[0].Concurrency {
		return 0, false
	}
	tolerated := max(c.Allowance/2, typical/4).Seconds() / float64(s.InFlight-u.climb[0].Concurrency)
	if u.rises(s.Now, tolerated, func(time.Duration) bool { return true }) {
		return allCalls, true
	}
	return longCalls, twoKinds && u.rises(s.Now, tolerated, func(d time.Duration) bool { return isLong(d, typical) })
}

// rises takes the calls that are in view, and takes the
// tolerated seconds for each call in flight off each. What is left is put to a log-rank test for
// trend, which assumes nothing of latencies and uses calls that have not ended.
func (u *surge) rises(now time.Duration, tolerated float64, inView func(time.Duration) bool) bool {
	u.ranked = u.ranked[:0]
	for _, e := range u.climb {
		if duration, concurrency := e.duration(now), float64(e.Concurrency); inView(duration) {
			u.ranked = append(u.ranked, rankedCall{duration.Seconds() - tolerated*concurrency, concurrency, e.succeeded})
		}
	}
	slices.SortFunc(u.ranked, func(a, b rankedCall) int { return cmp.Compare(b.duration, a.duration) })

	// Each success is compared with the calls known to have lasted as long.
	var sum, squares, score, variance float64
	for i, call := range u.ranked {
		sum, squares = sum+call.concurrency, squares+call.concurrency*call.concurrency
		if call.succeeded {
			mean := sum / float64(i+1)
			score += mean - call.concurrency
			variance += squares/float64(i+1) - mean*mean
		}
	}
	return variance > 0 && score > surgeScore*math.Sqrt(variance)
}

// knee is a first guess at the knee, for use until calls have settled. So far
// only calls admitted up to about that concurrency have had time to succeed.
func (u *surge) knee() int {
	var concurrencies, squares average
	for _, call := range u.ranked {
		if call.succeeded {
			concurrencies.add(call.concurrency, maxClimb)
			squares.add(call.concurrency*call.concurrency, maxClimb)
		}
	}
	deviation := math.Sqrt(max(0, squares.mean-concurrencies.mean*concurrencies.mean))
	return max(MinConcurrency, int(u.usual.mean), int(concurrencies.mean+deviation/2))
}
