package adaptiveadmin

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// Past these bounds the oldest sample or change is dropped.
const (
	sampleEvery = time.Second
	maxSamples  = 300
	maxChanges  = 50
)

// history holds the last minutes of a Limiter.
type history struct {
	read func() adaptive.Status

	// mu is held across read, so that statuses are compared in their order.
	mu sync.Mutex
	// sampled is the status at the latest sample.
	sampled   *adaptive.Status
	sampledAt time.Time
	record
}

// record is what the dashboard is drawn from. Only its slices are changed in place.
type record struct {
	now     time.Time
	status  *adaptive.Status
	samples []sample
	changes []change
	// pools has the last second of each isolated resource.
	pools map[poolName]poolRates

	setup
	// unreachable is nil unless the last attempt to connect to the upstream failed.
	unreachable *ConnectFailure
}

// change is a change of settings, by whatever means.
type change struct {
	at   time.Time
	what string
}

type poolName struct {
	name     string
	outgoing bool
}

type poolRates struct{ admitted, shed float64 }

func newHistory(read func() adaptive.Status) *history {
	status, now := read(), time.Now()
	return &history{read: read, sampled: &status, sampledAt: now, record: record{now: now, status: &status}}
}

// refreshLocked reads the present status, and notes any change of settings in it.
func (h *history) refreshLocked() {
	status := h.read()
	h.now = time.Now()
	if what := describeChange(h.status, &status); what != "" {
		h.changes = appendBounded(h.changes, change{h.now, what}, maxChanges)
	}
	h.status = &status
}

func (h *history) sample() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refreshLocked()
	elapsed := h.now.Sub(h.sampledAt)
	// A tick that comes just after a late one would give a rate from too few calls.
	if elapsed < sampleEvery/2 {
		return
	}
	h.pools = ratesOfPools(h.sampled.Isolated, h.status.Isolated, elapsed)
	next := newSample(h.sampled, h.status, h.now, elapsed)
	next.bottleneck = bottleneckOf(h.status, h.pools, next.stopped(byOverload))
	h.samples = appendBounded(h.samples, next, maxSamples)
	h.sampled, h.sampledAt = h.status, h.now
}

// view returns a copy of the record, brought up to the present.
func (h *history) view() *record {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refreshLocked()
	r := h.record
	r.samples, r.changes = slices.Clone(r.samples), slices.Clone(r.changes)
	return &r
}

func appendBounded[T sample | change](all []T, next T, bound int) []T {
	if len(all) == bound {
		all = slices.Delete(all, 0, 1)
	}
	return append(all, next)
}

func describeChange(before, after *adaptive.Status) string {
	var parts []string
	note := func(changed bool, part string) {
		if changed {
			parts = append(parts, part)
		}
	}
	if settingsOf(before) != settingsOf(after) {
		note(after.Alpha != before.Alpha, fmt.Sprintf("α %.4g", after.Alpha))
		note(after.Beta != before.Beta, fmt.Sprintf("β %.4g", after.Beta))
		note(after.Mode != before.Mode, after.Mode.String())
		note(after.MinQPS != before.MinQPS, "min "+perSecond(after.MinQPS))
		note(after.MaxQPS != before.MaxQPS && after.MaxQPS > 0, "max "+perSecond(after.MaxQPS))
		note(after.MaxQPS != before.MaxQPS && after.MaxQPS == 0, "no max")
	}
	note(after.Policy.Reloads != before.Policy.Reloads, "new policy")
	return strings.Join(parts, ", ")
}

func ratesOfPools(before, after []adaptive.PoolStatus, elapsed time.Duration) map[poolName]poolRates {
	earlier := map[poolName]adaptive.PoolStatus{}
	for _, p := range before {
		earlier[poolName{p.Name, p.Outgoing}] = p
	}
	rates := map[poolName]poolRates{}
	for _, p := range after {
		name := poolName{p.Name, p.Outgoing}
		rates[name] = poolRates{rise(earlier[name].Admitted, p.Admitted) / elapsed.Seconds(), rise(earlier[name].Shed, p.Shed) / elapsed.Seconds()}
	}
	return rates
}
