package adaptive

import (
	"fmt"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/routes"
	"github.com/adaptived/adaptived/internal/support/callerkey"
	"github.com/adaptived/adaptived/internal/support/stats"
	"github.com/adaptived/adaptived/internal/support/striped"
)

// DecisionCount is the number of decisions of one kind since the Limiter was made.
type DecisionCount struct {
	// Result is "allow", "refuse", "degrade" if the policy or the mode asks for
	// that, or "observe" for a call that was allowed, and is counted as such
	// too, only because of [Observe].
	Result string
	// Reason is "rule", "overload" or "breaker", and empty for "allow".
	Reason   string
	Priority Priority
	Count    uint64
}

// RefusedKey is a key that was lately refused.
type RefusedKey struct {
	// Key is abridged if it may be a secret: if it is long, or if the policy reads
	// keys from a header and it is not an address.
	Key string `json:"key"`
	// Refusals is a lower bound, close only for the keys refused most.
	Refusals int `json:"refusals"`
}

// Histogram counts durations since the Limiter was made.
type Histogram struct {
	// Counts has one count for each of [HistogramBounds], of the durations above
	// the bound before and up to that one, and a last for all longer ones.
	Counts [stats.Buckets]uint64
	// Seconds is their sum.
	Seconds float64
}

// HistogramBounds returns the bounds of a [Histogram]'s buckets: 1, 1.5, 2, 3, 5
// and 7 times each power of ten, from 100 µs to 70 s.
func HistogramBounds() []time.Duration { return new(stats.Bounds())[:] }

type reason uint8

const (
	byRule reason = iota
	byOverload
	byBreaker
	reasons
)

const (
	priorities  = Critical - Low + 1
	mostRefused = 10
	// nowSeconds is the span of Status.MostRefusedNow.
	nowSeconds = 3
	// A longer key than this is taken for a token.
	longestPlainKey = 24
)

// records holds what an operator can read of past calls.
type records struct {
	refusals    [reasons][gate.Dispositions][priorities]striped.Counter
	refusedKeys *stats.Top
	slotWait    *stats.Histogram
}

// noteRefusal counts a refusal that did not come from a gate, which counts its own.
func (l *Limiter) noteRefusal(why reason, r *Request, d *Decision) {
	call := gate.Call{Observe: d.mode == Observe, Degrades: d.prefersDegrade}
	l.records.refusals[why][call.Disposition()][r.Priority-Low].Inc()
	if d.mode != Observe {
		d.route.Count(routes.Refused)
	}
	l.noteRefusedKey(r.Key)
}

func (l *Limiter) noteRefusedKey(key string) {
	if top := l.records.refusedKeys; top.Sampled() {
		key = l.config.Load().rules.Caller(key)
		top.Add(key, shownBytes(key, l.Identify().KeyHeader != ""))
	}
}

// ShownKey returns key as [RefusedKey] shows it, so that an abridged one can be
// recognized. Another Limiter abridges it differently.
func (l *Limiter) ShownKey(key string) string {
	key = l.config.Load().rules.Caller(key)
	start := key[:min(shownBytes(key, l.Identify().KeyHeader != ""), stats.MaxNameBytes)]
	return shownKey(stats.Ranked{Name: start, Cut: start != key, Hash: l.records.refusedKeys.Hash(key)})
}

func shownKey(key stats.Ranked) string {
	if !key.Cut {
		return key.Name
	}
	return fmt.Sprintf("%s…%04x", strings.ToValidUTF8(key.Name, ""), uint16(key.Hash))
}

// shownBytes is how much of a key may be kept and shown.
func shownBytes(key string, fromHeader bool) int {
	if callerkey.IsAddress(key) || !fromHeader && len(key) <= longestPlainKey {
		return len(key)
	}
	return min(len(key)/3, 8)
}

func (rs *records) describe(s *Status, gates *gate.Counts) {
	s.Calls = Calls{Admitted: gates.Admitted, Succeeded: gates.Succeeded, Failed: gates.Failed, Ignored: gates.Ignored}
	for i, count := range gates.AdmittedByPriority {
		s.Decisions = append(s.Decisions, DecisionCount{Result: "allow", Priority: Low + Priority(i), Count: count})
	}
	totals := [reasons]*uint64{&s.Calls.Limited, &s.Calls.Shed, &s.Calls.CutOff}
	for why, reason := range [reasons]string{"rule", "overload", "breaker"} {
		for how, result := range [gate.Dispositions]string{"refuse", "degrade", "observe"} {
			for i := range priorities {
				count := rs.refusals[why][how][i].Load()
				if reason == "overload" {
					count += gates.ShedByPriority[how][i]
				}
				*totals[why] += count
				s.Decisions = append(s.Decisions, DecisionCount{result, reason, Low + i, count})
			}
		}
	}
	s.MostRefused, s.MostRefusedNow = rs.mostRefused(stats.TopSeconds), rs.mostRefused(nowSeconds)
	s.SlotWait = readHistogram(rs.slotWait)
}

func (rs *records) mostRefused(seconds int) []RefusedKey {
	keys := []RefusedKey{}
	for _, key := range rs.refusedKeys.Most(mostRefused, seconds) {
		keys = append(keys, RefusedKey{shownKey(key), int(key.Count)})
	}
	return keys
}

func readHistogram(from *stats.Histogram) (h Histogram) {
	h.Counts, h.Seconds = from.Read()
	return h
}
