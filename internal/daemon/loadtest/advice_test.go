package loadtest

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func usual() (Setting, []Setting) {
	current := Setting{0.8, 1.2}
	return current, settingsToTry(current, DefaultConfig().Ratios)
}

// noisy compares the ratios 1.1, 1.5, 2 and 3 from their true figures, with 2% of noise on goodput and 8% on p99.
func noisy(seed uint64, goodput, p99 [4]float64) *Comparison {
	random := rand.New(rand.NewPCG(seed, 0))
	current, settings := usual()
	var steps []Step
	for range mostRounds {
		for i, s := range settings {
			steps = append(steps, Step{
				Stage: trial, Ratio: s.Ratio(),
				Goodput: goodput[i] * (1 + 0.02*random.NormFloat64()), P99: Millis(p99[i] * (1 + 0.08*random.NormFloat64())),
			})
		}
	}
	return compare(current, settings, steps)
}

func TestRecommendsOnlyWhatBeatsTheNoise(t *testing.T) {
	flat, even := [4]float64{500, 500, 500, 500}, [4]float64{100, 100, 100, 100}
	for name, test := range map[string]struct {
		goodput, p99 [4]float64
		want         float64
		says         string
	}{
		"no difference":            {flat, even, 1.5, "no difference"},
		"more goodput":             {[4]float64{300, 400, 500, 400}, even, 2, "goodput of"},
		"a lower p99":              {flat, [4]float64{40, 100, 150, 200}, 1.1, "p99 of"},
		"a lower p99 that costs":   {[4]float64{400, 500, 500, 500}, [4]float64{40, 100, 100, 100}, 1.5, "none beat"},
		"the quicker of two gains": {[4]float64{300, 300, 500, 500}, [4]float64{50, 50, 100, 300}, 2, "goodput of"},
	} {
		const seeds = 200
		right := 0
		for seed := range uint64(seeds) {
			if setting, why := noisy(seed, test.goodput, test.p99).choose(); setting.Ratio() == test.want && strings.Contains(why, test.says) {
				right++
			}
		}
		if right < 0.95*seeds {
			t.Errorf("%s: right %d times in %d", name, right, seeds)
		}
	}
}

func TestNoiseIsNotPassedOffAsNoDifference(t *testing.T) {
	current, settings := usual()
	var steps []Step
	for _, goodput := range []float64{500, 50, 490} {
		for _, s := range settings {
			steps = append(steps, Step{Stage: trial, Ratio: s.Ratio(), Goodput: goodput, P99: 100})
		}
	}
	if setting, why := compare(current, settings, steps).choose(); setting != current || !strings.Contains(why, "varied too much") {
		t.Errorf("got %v: %s", setting, why)
	}
}

func TestNoiseIsARoundFigure(t *testing.T) {
	current, _ := usual()
	for _, p99 := range []Millis{40, 100} {
		c := Comparison{
			Current: current, GoodputNoise: 9.987, P99Noise: leastP99Factor, Matters: p99 < 100,
			Results: []Result{{Setting: current, Goodput: 499, P99: 100}, {Setting: Setting{1, 1.1}, Goodput: 499, P99: p99}},
		}
		if _, why := c.choose(); !strings.Contains(why, "10/s") {
			t.Error(why)
		}
	}
}

func TestOneTrialEachComparesNothing(t *testing.T) {
	current, settings := usual()
	var steps []Step
	for _, s := range settings {
		steps = append(steps, Step{Stage: trial, Ratio: s.Ratio(), Goodput: 100 * s.Ratio()})
	}
	if c := compare(current, settings, steps); c != nil {
		t.Errorf("got %+v", c)
	}
}

func TestSettingsAreValidAndIncludeThePresentOne(t *testing.T) {
	got := settingsToTry(Setting{0.5, 1.5}, []float64{3, 1.25, 2, 1.01, 2})
	if want := []Setting{{1, 1.01}, {1, 1.25}, {0.8, 1.6}, {0.5, 1.5}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFlags(t *testing.T) {
	for want, a := range map[string]*Advice{
		"--min-qps 2.6 --max-qps 7.8":                           advise(5.2, nil),
		"--alpha 0.8 --beta 1.6 --min-qps 9900 --max-qps 40000": advise(19_870, noisy(1, [4]float64{1, 1, 2, 1}, [4]float64{9, 9, 9, 9})),
	} {
		if a.Flags != want {
			t.Errorf("got %s, want %s", a.Flags, want)
		}
	}
}
