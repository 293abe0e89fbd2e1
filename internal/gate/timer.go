package gate

import (
	"math"
	"time"

	"github.com/adaptived/adaptived/internal/law"
)

const (
	// timedPerTick bounds the calls that are timed, to 6,400 a second.
	timedPerTick = 64
	// maxTimed bounds the records kept. Past it, calls go untimed.
	maxTimed = 1 << 16
	// A straggler takes this many times the typical latency, plus the allowance.
	stragglerFactor = 4
)

// timing numbers a timed call. The zero timing is a call that is not timed.
type timing uint64

type record struct {
	start, latency time.Duration
	level          int32
	ended, counts  bool
}

// timer times calls, and releases them in the order of their admission.
type timer struct {
	// records is a ring. It holds the timings after released, up to started.
	records           []record
	started, released timing
	// lastEnded is the youngest call that has ended.
	lastEnded timing

	// logTypical follows the mean logarithm of latency, which stragglers hardly move.
	logTypical average
	typical    time.Duration
	// kept and lost follow the mean latency that is reported, and that is cut off.
	kept, lost average
}

// average is the mean of about the last so many values.
type average struct{ mean, count float64 }

func (a *average) add(value, memory float64) {
	a.count = min(a.count+1, memory)
	a.mean += (value - a.mean) / a.count
}

func (t *timer) at(n timing) *record { return &t.records[int(n)&(len(t.records)-1)] }

func (t *timer) start(now time.Duration, level int) timing {
	if held := int(t.started - t.released); held == len(t.records) {
		if held == maxTimed {
			return 0
		}
		old := *t
		t.records = make([]record, max(2*timedPerTick, 2*held))
		for n := t.released + 1; n <= t.started; n++ {
			*t.at(n) = *old.at(n)
		}
	}
	t.started++
	*t.at(t.started) = record{start: now, level: int32(level)}
	return t.started
}

// stop ends a timing. A call that did not succeed counts only if it was slow:
// a timeout is evidence of delay, but a quick failure is none of speed.
func (t *timer) stop(n timing, latency time.Duration, succeeded bool, allowance time.Duration) {
	counts := succeeded || latency > t.typical+allowance
	if n > t.released {
		r := t.at(n)
		r.ended, r.counts, r.latency = true, counts, latency
	}
	if !counts {
		return
	}
	t.lastEnded = max(t.lastEnded, n)
	t.logTypical.add(math.Log(float64(latency+1)), 32)
	t.typical = time.Duration(math.Exp(t.logTypical.mean))
	// A call far beyond all others, such as a long poll, is probably not using the service.
	cut := t.cutAt(allowance)
	t.lost.add(float64(min(max(0, latency-cut), 100*t.typical)), 1024)
}

func (t *timer) cutAt(allowance time.Duration) time.Duration {
	return stragglerFactor*t.typical + allowance
}

// release appends to calls the oldest records whose latency is settled. A
// straggler is cut short, so that it neither holds up the calls behind it nor
// outweighs them. A call that nothing has overtaken is not yet a straggler.
func (t *timer) release(calls []law.Call, now, allowance, forget time.Duration) []law.Call {
	limit := t.cutAt(allowance)
	for ; t.released < t.started; t.released++ {
		r := t.at(t.released + 1)
		if !r.ended {
			r.latency = now - r.start
			r.counts = r.latency >= limit && t.lastEnded > t.released
			if !r.counts && r.latency < forget {
				break
			}
		}
		if r.counts {
			calls = append(calls, law.Call{Level: int(r.level), Latency: min(r.latency, limit)})
			t.kept.add(float64(min(r.latency, limit)), 1024)
		}
	}
	return calls
}

// stretch is how much longer calls take than release reports.
func (t *timer) stretch() float64 {
	if t.kept.mean == 0 {
		return 1
	}
	return 1 + t.lost.mean/t.kept.mean
}
