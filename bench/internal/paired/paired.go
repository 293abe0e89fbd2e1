// Package paired compares the speed of two set-ups. They take many short turns and
// are compared round by round, so that the machine's other work falls on both alike.
package paired

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/bench/internal/table"
)

const warmUpRounds = 5

// Caller makes one call, and fails unless it was admitted.
type Caller func(context.Context) error

// Benchmark is the size of a comparison, and holds the results so far.
type Benchmark struct {
	rounds, callers, calls int
	only                   string
	rows                   [][]string
}

// FromFlags returns a Benchmark that is set by flag.Parse.
func FromFlags(calls int) *Benchmark {
	b := new(Benchmark)
	flag.IntVar(&b.rounds, "rounds", 1000, "turns for each side of a pair")
	flag.IntVar(&b.callers, "callers", 16, "calls at once")
	flag.IntVar(&b.calls, "calls", calls, "calls by each caller in a turn")
	flag.StringVar(&b.only, "only", "", "run only the pairs whose name holds this `text`")
	return b
}

// Includes reports whether the pair of that name is to be run.
func (b *Benchmark) Includes(name string) bool { return strings.Contains(name, b.only) }

// Compare adds a row for one pair: our side, and then the other.
func (b *Benchmark) Compare(name, beside string, sides [2]Caller) (err error) {
	if min(b.rounds, b.callers, b.calls) < 1 {
		return errors.New("-rounds, -callers and -calls must each be 1 or more")
	}
	var ours, others, ratios []float64
	for round := -warmUpRounds; round < b.rounds; round++ {
		var rates [2]float64
		for _, side := range [...]int{round & 1, 1 - round&1} {
			if rates[side], err = Throughput(sides[side], b.callers, b.calls); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if round >= 0 {
			ours, others, ratios = append(ours, rates[0]), append(others, rates[1]), append(ratios, rates[0]/rates[1])
		}
	}
	// A 95% interval for the median, in quantiles: the count of samples under the true
	// median is binomial, with a standard deviation of half the root of the rounds.
	margin := 1.96 * 0.5 / math.Sqrt(float64(b.rounds))
	b.rows = append(b.rows, []string{
		name, beside, fmt.Sprintf("%.0f", Median(ours)), fmt.Sprintf("%.0f", Median(others)),
		fmt.Sprintf("%.3f", Median(ratios)), fmt.Sprintf("%.3f to %.3f", quantile(ratios, 0.5-margin), quantile(ratios, 0.5+margin)),
	})
	return nil
}

// Markdown returns the method and the table of results.
func (b *Benchmark) Markdown() string {
	return fmt.Sprintf("Medians of %d turns of %d callers making %d calls each. A ratio is our rate over the other's in the same round.\n\n", b.rounds, b.callers, b.calls) +
		table.Markdown(2, []string{"with", "beside", "calls/s with", "calls/s beside", "ratio", "95% interval"}, b.rows)
}

// Throughput runs one turn, and returns its calls a second. Each call has a deadline, as Envoy's do.
func Throughput(call Caller, callers, callsEach int) (float64, error) {
	var all errgroup.Group
	start := time.Now()
	for range callers {
		all.Go(func() (err error) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			for i := 0; i < callsEach && err == nil; i++ {
				err = call(ctx)
			}
			return err
		})
	}
	err := all.Wait()
	return float64(callers*callsEach) / time.Since(start).Seconds(), err
}

// Median returns the middle value, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[min(max(int(q*float64(len(values))), 0), len(values)-1)]
}
