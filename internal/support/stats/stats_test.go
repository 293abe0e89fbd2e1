package stats

import (
	"fmt"
	"strconv"
	"testing"
	"time"
)

func TestADurationAtABoundFallsInThatBucket(t *testing.T) {
	h := NewHistogram()
	for _, d := range []time.Duration{0, 100 * time.Microsecond, 101 * time.Microsecond, 70 * time.Second, time.Hour} {
		h.Add(d)
	}
	counts, seconds := h.Read()
	if counts != [Buckets]uint64{0: 2, 1: 1, Buckets - 2: 1, Buckets - 1: 1} || seconds != 3670.000201 {
		t.Errorf("counts are %v, and the sum %v", counts, seconds)
	}
}

func TestAFrequentNameStandsOutOfAFloodForAMinute(t *testing.T) {
	top := NewTop()
	const calls = 300_000
	for i := range calls {
		name := strconv.Itoa(i)
		if i%3 == 0 {
			name = "frequent"
		}
		if top.Sampled() {
			top.Add(name, 4)
		}
	}
	first := top.Most(1, TopSeconds)[0]
	if share := first.Count / calls; first.Name != "freq" || !first.Cut || share < 0.27 || share > 0.4 {
		t.Errorf("the first is %+v", first)
	}
	for range TopSeconds + 1 {
		top.Step()
	}
	if most := top.Most(10, TopSeconds); len(most) > 0 || top.skip.Load() != 0 {
		t.Errorf("after a minute it has %v, and skips %d", most, top.skip.Load())
	}
}

func TestOnlyTheSecondsAskedForAreCounted(t *testing.T) {
	top := NewTop()
	for _, name := range []string{"old", "old", "old", "new"} {
		for range 20 {
			top.Step()
		}
		top.Add(name, len(name))
	}
	for seconds, want := range map[int]string{3: "new 1;", 40: "old 2;new 1;", TopSeconds: "old 3;new 1;"} {
		got := ""
		for _, r := range top.Most(10, seconds) {
			got += fmt.Sprint(r.Name, " ", r.Count, ";")
		}
		if got != want {
			t.Errorf("the last %d s have %s, want %s", seconds, got, want)
		}
	}
}
