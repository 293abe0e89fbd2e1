// Package stats keeps bounded summaries of many calls for an operator to read.
// No decision depends on them.
package stats

import (
	"slices"
	"sync/atomic"
	"time"
)

// Buckets is the number of a Histogram's buckets.
const Buckets = 1 + 6*6

// Bounds returns the longest duration in each bucket but the last, which has no
// bound. There are six to each power of ten, from 100 µs to 70 s.
func Bounds() (bounds [Buckets - 1]time.Duration) {
	unit := 10 * time.Microsecond
	for i := range bounds {
		if bounds[i] = [...]time.Duration{10, 15, 20, 30, 50, 70}[i%6] * unit; i%6 == 5 {
			unit *= 10
		}
	}
	return bounds
}

// Histogram counts durations. It is safe for concurrent use.
type Histogram struct {
	bounds [Buckets - 1]time.Duration
	counts [Buckets]atomic.Uint64
	// microseconds holds more than nanoseconds could: a million calls of a second
	// each, every second, for half a year.
	microseconds atomic.Uint64
}

// NewHistogram returns an empty Histogram.
func NewHistogram() *Histogram { return &Histogram{bounds: Bounds()} }

// Add counts one duration.
func (h *Histogram) Add(d time.Duration) {
	i, _ := slices.BinarySearch(h.bounds[:], d)
	h.counts[i].Add(1)
	h.microseconds.Add(uint64(max(d, 0)+time.Microsecond/2) / 1000)
}

// Read returns each bucket's count, and the sum of the durations.
func (h *Histogram) Read() (counts [Buckets]uint64, seconds float64) {
	for i := range counts {
		counts[i] = h.counts[i].Load()
	}
	return counts, float64(h.microseconds.Load()) / 1e6
}
