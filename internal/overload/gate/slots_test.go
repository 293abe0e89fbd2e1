package gate

import (
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

func TestSlotsMatchAListOfCalls(t *testing.T) {
	type call struct {
		stripe *stripe
		tag    uint16
		epoch  int
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			p       slots
			running []call
			ended   [outcomes]uint64
		)
		// Half the runs cross the point where the epoch's number starts again.
		epoch := rapid.SampledFrom([]int{0, math.MaxUint16 - 1}).Draw(t, "first epoch")
		for i := range p.stripes {
			p.stripes[i].word.Store(uint64(epoch) << epochShift)
		}
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				s := &p.stripes[rapid.IntRange(0, len(p.stripes)-1).Draw(t, "stripe")]
				running = append(running, call{s, s.take(), epoch})
			},
			"free": func(t *rapid.T) {
				if len(running) == 0 {
					t.Skip("nothing runs")
				}
				i := rapid.IntRange(0, len(running)-1).Draw(t, "which")
				outcome := rapid.SampledFrom([]Outcome{Success, Failure, Ignored}).Draw(t, "outcome")
				p.free(running[i].stripe, running[i].tag, outcome)
				running = slices.Delete(running, i, i+1)
				ended[outcome]++
			},
			"next epoch": func(*rapid.T) {
				p.nextEpoch()
				epoch++
			},
			"": func(t *rapid.T) {
				recent := 0
				for _, c := range running {
					if epoch-c.epoch <= 1 {
						recent++
					}
				}
				checkSlots(t, &p, recent, len(running)-recent, ended)
			},
		})
	})
}

func checkSlots(t rapid.TB, p *slots, inFlight, missing int, ended [outcomes]uint64) {
	t.Helper()
	if p.inFlight() != inFlight || p.missing.Load() != int64(missing) || p.ended() != ended {
		t.Fatalf("in flight %d, missing %d, ended %v; want %d, %d, %v", p.inFlight(), p.missing.Load(), p.ended(), inFlight, missing, ended)
	}
}

func TestACallThatEndsWhenItsEpochHasComeRoundAgain(t *testing.T) {
	var p slots
	s := &p.stripes[p.nextStripe()]
	epoch := s.take()
	for range math.MaxUint16 + 1 {
		p.nextEpoch()
	}
	p.free(s, epoch, Success)
	checkSlots(t, &p, 0, 0, [outcomes]uint64{Success: 1})
}

func TestSlotsAddUpWhileEpochsChange(t *testing.T) {
	const callers, calls = 4, 5000
	var (
		p   slots
		all sync.WaitGroup
	)
	s := &p.stripes[p.nextStripe()]
	for range callers {
		all.Go(func() {
			for range calls {
				p.free(s, s.take(), Success)
			}
		})
	}
	for range calls {
		p.nextEpoch()
	}
	all.Wait()
	checkSlots(t, &p, 0, 0, [outcomes]uint64{Success: callers * calls})
}
