package law

import (
	"math"
	"time"
)

const (
	// A straggler takes this many times the typical latency, plus a few
	// allowances, so that a queue which only some calls meet is not cut off.
	stragglerFactor, stragglerAllowances = 4, 3
	// It is compared with so many later calls, from among the next so many.
	neighbours, farthestNeighbour = 16, 2048
	// longPatience is how many times longer a long call is waited for, if only quick ones pass it.
	longPatience = 8
	// maxPending bounds the calls that are held. As they near it, fewer calls are timed.
	maxPending = 1 << 17
)

// entry is one timed call. Until it has ended, its latency is unset.
type entry struct {
	Start
	latency          time.Duration
	ended, succeeded bool
}

func (e *entry) end(end End) { e.ended, e.succeeded, e.latency = true, end.Succeeded, end.Latency }

// duration is the call's latency, or its age if it is still running.
func (e *entry) duration(now time.Duration) time.Duration {
	if e.ended {
		return e.latency
	}
	return now - e.At
}

// pendingCalls holds timed calls until their latency is settled, and releases them in
// the order of their admission. In the order of completion they would be a
// biased sample: while a queue grows, those that finish first flatter it.
type pendingCalls struct {
	// calls[head:] are the calls numbered from first on.
	calls []entry
	head  int
	first uint64

	// typical is the geometric mean of recent successes, which stragglers hardly move.
	typical    time.Duration
	logTypical average
	// logLatest follows only the last few successes, the youngest admitted at latestAt.
	logLatest average
	latestAt  time.Duration
	// wasted is the share of recent calls that took their time and did not succeed.
	wasted average
	// wastedTime is what the latest of them took, in seconds.
	wastedTime average
}

// counts reports whether an ended call belongs on the curve. A timeout is
// evidence of delay. A failure that comes sooner is none of speed, even if it
// had to queue first.
func (p *pendingCalls) counts(succeeded bool, latency time.Duration) bool {
	return succeeded || latency > 2*p.typical
}

// cut is the age at which a call is a straggler.
func (p *pendingCalls) cut(c Config) time.Duration {
	return stragglerFactor*p.typical + stragglerAllowances*c.Allowance
}

// room is how many calls to time before the next step.
func (p *pendingCalls) room() int { return (maxPending - len(p.calls) + p.head) / 128 }

// record enters a sample's timings.
func (p *pendingCalls) record(s Sample) {
	if p.head > len(p.calls)/2 {
		p.calls, p.head = p.calls[:copy(p.calls, p.calls[p.head:])], 0
	}
	if p.head == len(p.calls) && len(s.Started) > 0 {
		p.first = s.Started[0].Number
	}
	for _, start := range s.Started {
		p.calls = append(p.calls, entry{Start: start})
	}
	// A change of limit changes which calls end, until all in flight are replaced.
	memory := float64(32 + 4*s.InFlight)
	for _, end := range s.Ended {
		if end.Number >= p.first {
			p.calls[p.head+int(end.Number-p.first)].end(end)
		}
		if !end.Succeeded {
			if end.Latency > p.typical {
				p.wasted.add(1, 32)
				p.wastedTime.add(end.Latency.Seconds(), 8)
			}
			continue
		}
		p.wasted.add(0, 32)
		log := math.Log(float64(end.Latency + resolution))
		p.logTypical.add(log, memory)
		p.logLatest.add(log, 4)
		p.latestAt = max(p.latestAt, s.Now-end.Latency)
	}
	if len(s.Ended) > 0 && p.logTypical.count > 0 {
		p.typical = time.Duration(math.Exp(p.logTypical.mean))
	}
}

// wastes reports whether more than share of recent calls took their time in vain.
func (p *pendingCalls) wastes(share float64) bool {
	return p.wasted.count >= 16 && p.wasted.mean > share
}

// release hands over the oldest calls whose latency is settled. A straggler is
// settled at its age, so that it holds up no others.
func (p *pendingCalls) release(c Config, now time.Duration, twoKinds bool, use func(call *entry, latency time.Duration)) {
	for ; p.head < len(p.calls); p.head, p.first = p.head+1, p.first+1 {
		e := &p.calls[p.head]
		latency := e.duration(now)
		switch {
		case e.ended && p.counts(e.succeeded, latency), !e.ended && p.straggles(latency, p.cut(c), twoKinds):
			use(e, latency)
		case !e.ended && p.room() > 0:
			return
		}
	}
}

// straggles reports whether the oldest call, at this age, has been left behind.
// If the calls that came with it are running too, the whole service is slower.
// Where there are two kinds of call, the quick ones do not count: they pass a
// queue of long ones, which cut short would look alike at any concurrency.
func (p *pendingCalls) straggles(age, cut time.Duration, twoKinds bool) bool {
	if age < cut {
		return false
	}
	compared, ended := 0, 0
	for i := p.head + 1; i < min(len(p.calls), p.head+farthestNeighbour) && compared < neighbours; i++ {
		switch e := &p.calls[i]; {
		case !e.ended:
			compared++
		case !twoKinds || isLong(e.latency, p.typical):
			compared, ended = compared+1, ended+1
		}
	}
	if ended > 0 && 2*ended >= compared {
		return true
	}
	if twoKinds {
		cut *= longPatience
	}
	// Or they were left behind together, by calls that are as quick as ever.
	return p.latestAt > p.calls[p.head].At && age > 2*cut && math.Log(float64(age/neighbours)) > p.logLatest.mean
}
