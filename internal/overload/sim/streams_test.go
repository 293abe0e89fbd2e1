package sim_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// chats draws five minutes of requests for the usual model server, which serves
// about 3.5 a second with prompts of 1,000 tokens. Both functions take the time.
func chats(seed uint64, perSecond, promptTokens func(time.Duration) float64) (scenario.Scenario, []scenario.Call) {
	random := rand.New(rand.NewPCG(seed, 0))
	around := func(mean float64) int { return int(mean * math.Exp(0.5*random.NormFloat64()-0.125)) }
	var list []scenario.Chat
	for at := time.Duration(0); at < 5*time.Minute; at += time.Duration(random.ExpFloat64() / perSecond(at) * float64(time.Second)) {
		list = append(list, scenario.Chat{At: at, PromptTokens: around(promptTokens(at)), AnswerTokens: around(240)})
	}
	return scenario.UsualModelServer().Serve(list, 1)
}

// steps is before for the first minute, and then after.
func steps(before, after float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if at < time.Minute {
			return before
		}
		return after
	}
}

func TestAnOverloadedModelServerKeepsUpWithTheBestCap(t *testing.T) {
	for name, c := range map[string]struct{ rate, prompt func(time.Duration) float64 }{
		"a surge":      {steps(2, 10), steps(1000, 1000)},
		"a cold start": {steps(10, 10), steps(500, 500)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ratio := medianOfSeeds(func(seed uint64) float64 {
				s, calls := chats(seed, c.rate, c.prompt)
				return sim.Adaptive(s, calls, sim.Watcher{}).GoodWork(0).Seconds() / sim.Fixed(s, calls, []int{64}).GoodWork(0).Seconds()
			})
			if ratio < 0.9 {
				t.Errorf("%.3f times the on-time tokens under a cap of the batch's size", ratio)
			}
		})
	}
}

func TestAModelServerWithRoomIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct{ rate, prompt func(time.Duration) float64 }{
		"five times the traffic":    {steps(0.5, 2.5), steps(1000, 1000)},
		"prompts ten times as long": {steps(0.7, 0.7), steps(400, 4000)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			refused := medianOfSeeds(func(seed uint64) (share float64) {
				s, calls := chats(seed, c.rate, c.prompt)
				sim.Adaptive(s, calls, sim.Watcher{Ended: func(_ scenario.Call, fate sim.Fate, _ time.Duration) {
					if fate == sim.Refused {
						share += 1 / float64(len(calls))
					}
				}})
				return share
			})
			if refused > scenario.MaxHarm {
				t.Errorf("%.3f of the calls are refused", refused)
			}
		})
	}
}

func TestRandomStreamsKeepUpWithHindsight(t *testing.T) {
	t.Parallel()
	const count = 12
	var short []string
	for seed := range uint64(count) {
		if c := sim.CompareStream(seed); c.Ratio() < 0.9 {
			short = append(short, c.Scenario.Name)
		}
	}
	if len(short) > count/4 {
		t.Errorf("these are under 0.9 times the best fixed limit: %q", short)
	}
}
