// Package paired compares the speed of two set-ups. They take many short turns and
// are compared round by round, so that the machine's other work falls on both alike.
package paired

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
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

// Comparison is one row of the table.
type Comparison struct {
	Name, Beside string
	// Start returns our side, and then the other. What it starts lasts as long as the process.
	Start func() [2]Caller
}

// size is how much a comparison measures.
type size struct{ rounds, callers, calls int }

// Main is the whole of a command that runs comparisons and prints their table.
func Main(defaultCalls int, comparisons []Comparison) {
	var s size
	flag.IntVar(&s.rounds, "rounds", 1000, "turns for each side of a pair")
	flag.IntVar(&s.callers, "callers", 16, "calls at once")
	flag.IntVar(&s.calls, "calls", defaultCalls, "calls by each caller in a turn")
	only := flag.String("only", "", "run only the pairs whose name holds this `text`")
	flag.Parse()
	log.SetFlags(0)
	if min(s.rounds, s.callers, s.calls) < 1 {
		log.Fatal("-rounds, -callers and -calls must each be 1 or more")
	}
	var rows [][]string
	for _, c := range comparisons {
		if strings.Contains(c.Name, *only) {
			rows = append(rows, Must(c.measure(s)))
		}
	}
	fmt.Printf("Medians of %d turns of %d callers making %d calls each. A ratio is our rate over the other's in the same round.\n\n", s.rounds, s.callers, s.calls)
	fmt.Print(table.Markdown(2, []string{"with", "beside", "calls/s with", "calls/s beside", "ratio", "95% interval"}, rows))
}

func (c Comparison) measure(s size) (row []string, err error) {
	sides := c.Start()
	var ours, others, ratios []float64
	for round := -warmUpRounds; round < s.rounds; round++ {
		var rates [2]float64
		for _, side := range [...]int{round & 1, 1 - round&1} {
			if rates[side], err = Throughput(sides[side], s.callers, s.calls); err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
		}
		if round >= 0 {
			ours, others, ratios = append(ours, rates[0]), append(others, rates[1]), append(ratios, rates[0]/rates[1])
		}
	}
	// A 95% interval for the median, in quantiles: the count of samples under the true
	// median is binomial, with a standard deviation of half the root of the rounds.
	margin := 1.96 * 0.5 / math.Sqrt(float64(s.rounds))
	return []string{
		c.Name, c.Beside, fmt.Sprintf("%.0f", Median(ours)), fmt.Sprintf("%.0f", Median(others)),
		fmt.Sprintf("%.3f", Median(ratios)), fmt.Sprintf("%.3f to %.3f", Quantile(ratios, 0.5-margin), Quantile(ratios, 0.5+margin)),
	}, nil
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

// Quantile returns the value that a share q of the values are below. There must be one.
func Quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[min(max(int(q*float64(len(values))), 0), len(values)-1)]
}
