package loadtest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// A difference counts at this many standard errors: there are few runs, and many pairs to pick from.
	significance = 4
	// Smaller differences are not worth a change, however sure.
	leastGoodputGain = 0.02
	leastP99Factor   = 1.1
	leastP99Gain     = Millis(5)
	// With more noise than this, finding no difference does not show that there is none.
	uselessGoodputNoise, uselessP99Noise = 0.25, 3
)

// Comparison is how the ratios did under overload.
type Comparison struct {
	Offered float64  `json:"offered_qps"`
	Current Setting  `json:"current"`
	Results []Result `json:"results"`
	// Two ratios differ if goodput does by more than GoodputNoise, or p99 by more than the factor P99Noise.
	GoodputNoise float64 `json:"goodput_noise_qps"`
	P99Noise     float64 `json:"p99_noise_factor"`
	// Matters is false if no two differ.
	Matters bool `json:"ratio_matters"`
}

// Result is the mean of one ratio's trials.
type Result struct {
	Setting
	Trials  int     `json:"trials"`
	Goodput float64 `json:"goodput_qps"`
	P99     Millis  `json:"p99_ms"`
}

// compare returns nil unless every setting was tried often enough to show the noise.
func compare(current Setting, settings []Setting, steps []Step) *Comparison {
	c := &Comparison{Current: current}
	var goodputScatter, p99Scatter, best float64
	fewest, freedom := math.MaxInt, 0
	for _, setting := range settings {
		var goodputs, logP99s []float64
		for _, step := range steps {
			if step.Stage == trial && step.Ratio == setting.Ratio() {
				c.Offered = step.Offered
				if goodputs = append(goodputs, step.Goodput); step.P99 > 0 {
					logP99s = append(logP99s, math.Log1p(float64(step.P99)))
				}
			}
		}
		if fewest = min(fewest, len(goodputs)); fewest < leastRounds {
			return nil
		}
		c.Results = append(c.Results, Result{setting, len(goodputs), mean(goodputs), Millis(math.Expm1(mean(logP99s)))})
		goodputScatter, p99Scatter = goodputScatter+squaredDeviations(goodputs), p99Scatter+squaredDeviations(logP99s)
		freedom, best = freedom+len(goodputs)-1, max(best, mean(goodputs))
	}
	noise := func(scatter float64) float64 {
		return significance * math.Sqrt(scatter/float64(freedom)*2/float64(fewest))
	}
	c.GoodputNoise = max(noise(goodputScatter), leastGoodputGain*best)
	c.P99Noise = max(math.Exp(noise(p99Scatter)), leastP99Factor)
	for _, a := range c.Results {
		c.Matters = c.Matters || slices.ContainsFunc(c.Results, func(b Result) bool { return c.doesMore(a, b) || c.isQuicker(a, b) })
	}
	return c
}

func (c *Comparison) doesMore(a, b Result) bool { return a.Goodput-b.Goodput > c.GoodputNoise }

func (c *Comparison) isQuicker(a, b Result) bool {
	return a.P99 > 0 && float64(b.P99) > c.P99Noise*float64(a.P99) && b.P99-a.P99 > leastP99Gain
}

// choose goes by goodput, then by p99, and changes nothing for a gain within the noise.
func (c *Comparison) choose() (Setting, string) {
	current := c.Results[slices.IndexFunc(c.Results, func(r Result) bool { return r.Setting == c.Current })]
	goodputNoise := figure(rounded(c.GoodputNoise, 2))
	noise := fmt.Sprintf("%s/s of goodput, %.0f%% of p99", goodputNoise, 100*(c.P99Noise-1))
	if !c.Matters && (c.GoodputNoise > uselessGoodputNoise*current.Goodput || c.P99Noise > uselessP99Noise) {
		return c.Current, fmt.Sprintf("The trials varied too much to tell the ratios β/α apart (%s), so keep %v, or test again on quieter machines.", noise, current.Ratio())
	}
	if !c.Matters {
		return c.Current, fmt.Sprintf("The ratio β/α made no difference beyond noise (%s), so keep %v.", noise, current.Ratio())
	}
	leaders := slices.DeleteFunc(slices.Clone(c.Results), func(r Result) bool {
		return slices.ContainsFunc(c.Results, func(other Result) bool { return c.doesMore(other, r) })
	})
	quickest := slices.MinFunc(leaders, func(a, b Result) int { return cmp.Compare(a.P99, b.P99) })
	most := slices.MaxFunc(leaders, func(a, b Result) int { return cmp.Compare(a.Goodput, b.Goodput) })
	switch {
	case !slices.Contains(leaders, current):
		best := most
		if c.isQuicker(quickest, most) && c.doesMore(quickest, current) {
			best = quickest
		}
		return best.Setting, fmt.Sprintf("β/α = %v gave a goodput of %s/s, against %s/s at the present %v.",
			best.Ratio(), figure(best.Goodput), figure(current.Goodput), current.Ratio())
	case c.isQuicker(quickest, current):
		return quickest.Setting, fmt.Sprintf("β/α = %v gave a p99 of %v, against %v at the present %v, and a goodput within %s/s of the best.",
			quickest.Ratio(), quickest.P99, current.P99, current.Ratio(), goodputNoise)
	}
	return c.Current, fmt.Sprintf("Some ratios did worse, and none beat the present β/α = %v by more than noise (%s).", current.Ratio(), noise)
}

// Advice is the flags to run with.
type Advice struct {
	// Setting is nil if no ratios were compared.
	*Setting
	MinQPS  float64  `json:"min_qps"`
	MaxQPS  float64  `json:"max_qps"`
	Flags   string   `json:"flags"`
	Reasons []string `json:"reasons"`
}

func advise(capacity float64, c *Comparison) *Advice {
	a := new(Advice)
	ratio := Setting{adaptive.DefaultAlpha, adaptive.DefaultBeta}.Ratio()
	if c != nil {
		setting, why := c.choose()
		a.Setting, a.Reasons, ratio = &setting, []string{why}, setting.Ratio()
		a.Flags = fmt.Sprintf("--alpha %v --beta %v ", setting.Alpha, setting.Beta)
	}
	a.MinQPS, a.MaxQPS = rounded(capacity/2, 2), rounded(capacity*ratio, 2)
	a.Flags += fmt.Sprintf("--min-qps %s --max-qps %s", figure(a.MinQPS), figure(a.MaxQPS))
	a.Reasons = append(a.Reasons,
		"--min-qps is half the capacity: the threshold starts there, and no quiet spell takes it lower.",
		fmt.Sprintf("--max-qps is %v times the capacity: a run of cheap answers cannot lift the threshold past it.", ratio))
	return a
}
