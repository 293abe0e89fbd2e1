// Command grpc measures the interceptors and the Envoy service over loopback, each
// beside the same server without them, and prints a Markdown table.
//
// The two of a pair take many short turns, so that the machine's other work falls
// on both alike. Clients and servers are in this one process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/bench/internal/table"
)

type plan struct{ rounds, callers, calls int }

func main() {
	var p plan
	flag.IntVar(&p.rounds, "rounds", 300, "turns for each side of a pair")
	flag.IntVar(&p.callers, "callers", 16, "calls at once")
	flag.IntVar(&p.calls, "calls", 100, "calls by each caller in a turn")
	flag.Parse()
	log.SetFlags(0)
	if err := run(p); err != nil {
		log.Fatal("grpc: ", err)
	}
}

func run(p plan) error {
	if min(p.rounds, p.callers, p.calls) < 1 {
		return errors.New("-rounds, -callers and -calls must each be 1 or more")
	}
	var rows [][]string
	for _, c := range comparisons() {
		row, err := p.compare(c)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		rows = append(rows, row)
	}
	fmt.Printf("Medians of %d turns of %d callers making %d calls each. A ratio is our rate over the other's in the same round.\n\n", p.rounds, p.callers, p.calls)
	fmt.Print(table.Markdown(2, []string{"with", "beside", "calls/s with", "calls/s beside", "ratio", "95% interval"}, rows))
	return nil
}

func (p plan) compare(c comparison) (row []string, err error) {
	var r rig
	defer r.close()
	sides := c.start(&r)
	if r.err != nil {
		return nil, r.err
	}
	const warmUp = 5
	var rates [2][]float64
	var ratios []float64
	for round := range warmUp + p.rounds {
		var rate [2]float64
		for turn := range sides {
			side := (round + turn) % 2
			if rate[side], err = p.turn(sides[side]); err != nil {
				return nil, err
			}
		}
		if round >= warmUp {
			rates[0], rates[1], ratios = append(rates[0], rate[0]), append(rates[1], rate[1]), append(ratios, rate[0]/rate[1])
		}
	}
	// The median's rank is binomial, with a deviation of half the root of the count.
	margin := 1.96 * 0.5 / math.Sqrt(float64(p.rounds))
	return []string{
		c.name, c.beside, fmt.Sprintf("%.0f", quantile(rates[0], 0.5)), fmt.Sprintf("%.0f", quantile(rates[1], 0.5)),
		fmt.Sprintf("%.3f", quantile(ratios, 0.5)), fmt.Sprintf("%.3f to %.3f", quantile(ratios, 0.5-margin), quantile(ratios, 0.5+margin)),
	}, nil
}

// turn returns the calls a second. Each call has a deadline, as Envoy's do.
func (p plan) turn(call caller) (float64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var callers errgroup.Group
	start := time.Now()
	for range p.callers {
		callers.Go(func() (err error) {
			ctx, cancel := context.WithCancel(ctx) // so that callers share no lock
			defer cancel()
			for i := 0; i < p.calls && err == nil; i++ {
				err = call(ctx)
			}
			return err
		})
	}
	err := callers.Wait()
	return float64(p.callers*p.calls) / time.Since(start).Seconds(), err
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[min(max(int(q*float64(len(values))), 0), len(values)-1)]
}
