package scenario_test

import (
	"cmp"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const ms = time.Millisecond

func TestCallsHaveTheStatedRateAndWork(t *testing.T) {
	for mix, mean := range map[scenario.Mix]float64{scenario.Even: 1, scenario.Mixed: 0.9/9 + 0.9, scenario.HeavyTail: 1, scenario.Stragglers: 1} {
		s := scenario.Scenario{Mix: mix, Phases: []scenario.Phase{{Duration: 200 * time.Second, Slots: 1, Rate: 500, RateEnd: 1500, Work: 500 * ms}}}
		calls := s.Calls(1)
		var work time.Duration
		for _, c := range calls {
			work += c.Work
		}
		if got := work.Seconds() / float64(len(calls)) / 0.5; math.Abs(got-mean) > 0.03 {
			t.Errorf("%v: mean work is %.3f times the phase's, want %.3f", mix, got, mean)
		}
		firstHalf, _ := slices.BinarySearchFunc(calls, 100*time.Second, func(c scenario.Call, at time.Duration) int { return cmp.Compare(c.At, at) })
		if math.Abs(float64(firstHalf)-75_000) > 1500 || math.Abs(float64(len(calls))-200_000) > 2500 {
			t.Errorf("%v: %d calls in the first half and %d in all, want about 75,000 and 200,000", mix, firstHalf, len(calls))
		}
	}
}

func TestGoodputIsTimelyWorkOverWhatWasPossible(t *testing.T) {
	s := scenario.Scenario{Phases: []scenario.Phase{
		{Duration: time.Second, Slots: 1, Warmup: true},
		{Duration: time.Second, Slots: 1},
		{Duration: time.Second, Slots: 1},
	}}
	calls := []scenario.Call{
		{Phase: 0, Work: 500 * ms},
		{Phase: 1, Work: 600 * ms}, {Phase: 1, Work: 300 * ms}, {Phase: 1, Work: 900 * ms},
		{Phase: 2, Work: 200 * ms}, {Phase: 2, Work: 400 * ms, Fails: true},
	}
	score := scenario.NewScore(s, calls)
	score.Answered(calls[0], 500*ms)
	score.Answered(calls[1], 700*ms)
	score.Answered(calls[2], 401*ms)
	score.Answered(calls[4], 200*ms)
	if got, want := score.Goodput(), 0.8/1.2; math.Abs(got-want) > 1e-9 {
		t.Errorf("goodput is %v, want %v", got, want)
	}
	if got := score.AddedDelay(1); got != 101*ms {
		t.Errorf("the longest added delay is %v, want 101ms", got)
	}
}

func TestGroupsShareTheCalls(t *testing.T) {
	s := scenario.Scenario{
		Phases: []scenario.Phase{{Duration: 12 * time.Second, Slots: 1, Rate: 1000}},
		Groups: []scenario.Group{{Weight: 5, Keys: 1, NewKeysEvery: 4 * time.Second}, {Weight: 1, Keys: 20, Priority: 1, Protected: true}},
	}
	calls := s.Calls(1)
	score, keys, high := scenario.NewScore(s, calls), map[string]bool{}, 0
	for _, c := range calls {
		keys[c.KeyText()] = true
		if high += int(c.Priority); c.Priority == 0 || high%4 == 0 {
			score.Answered(c, 0)
		}
	}
	if len(keys) != 3+20 || math.Abs(float64(high)-2000) > 150 || math.Abs(score.Protected()-0.25) > 0.001 {
		t.Errorf("%d keys and %d high calls, of which %v succeeded; want 23, about 2,000 and 0.25", len(keys), high, score.Protected())
	}
}

func TestThrashedWork(t *testing.T) {
	for calls, want := range map[int]time.Duration{8: 40 * ms, 32: 320 * ms, 800: 3 * time.Second} {
		if got := scenario.ThrashedWork(40*ms, calls, 8); got != want {
			t.Errorf("with %d calls it takes %v, want %v", calls, got, want)
		}
	}
}

func TestRandomScenariosCoverTheirRangesAndNoMore(t *testing.T) {
	var slots []int
	var works, lengths []time.Duration
	for seed := range uint64(2000) {
		s := scenario.Random(seed)
		if requests := s.ExpectedCalls() * float64(1+s.Retries); requests > scenario.MaxRequests {
			t.Errorf("seed %d sends %.0f requests", seed, requests)
		}
		for _, p := range s.Phases {
			slots, works, lengths = append(slots, p.Slots), append(works, p.Work), append(lengths, p.Duration)
		}
	}
	if low, high := slices.Min(slots), slices.Max(slots); low != 2 || high < 1900 || high > 2000 {
		t.Errorf("slots run from %d to %d, want 2 to 2,000", low, high)
	}
	if low, high := slices.Min(works), slices.Max(works); low < ms || low > 2*ms || high < 1900*ms || high > 2000*ms {
		t.Errorf("work runs from %v to %v, want 1ms to 2s", low, high)
	}
	if !slices.Contains(lengths, 30*time.Minute) {
		t.Error("no overload lasts half an hour")
	}
}
