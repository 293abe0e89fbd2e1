// Command scenarios scores the control law on the named scenarios and sites in the simulator.
//
//	go run ./internal/overload/sim/cmd/scenarios
//	go run ./internal/overload/sim/cmd/scenarios -timeline hot-route
//	go run ./internal/overload/sim/cmd/scenarios -timeline -random-site -seed 7
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "scenarios:", err)
		os.Exit(2)
	}
}

func run() error {
	setup := sim.Setup{Law: law.DefaultConfig()}
	seeds := flag.Int("seeds", 5, "how many seeds the table's medians are of")
	timeline := flag.Bool("timeline", false, "show one run of each scenario step by step, in place of the table")
	seed := flag.Uint64("seed", 0, "the timeline's seed")
	step := flag.Duration("interval", time.Second, "the timeline's step")
	flag.BoolVar(&setup.Proxy, "proxy", false, "free a call's slot when its client hangs up, as the proxy does")
	randomSite := flag.Bool("random-site", false, "play the random site of -seed in place of named ones")
	randomStream := flag.Bool("random-stream", false, "play the random streaming service of -seed in place of named ones")
	flag.Parse()
	if *seeds < 1 || *step < time.Millisecond {
		return errors.New("-seeds must be at least 1, and -interval at least 1ms")
	}
	chosen, err := choose(flag.Args())
	if err != nil {
		return err
	}
	if *randomSite {
		chosen = []scenario.Scenario{scenario.RandomSite(*seed)}
	} else if *randomStream {
		chosen = []scenario.Scenario{scenario.RandomStream(*seed)}
	}
	if !*timeline {
		printTable(chosen, setup, *seeds)
		return nil
	}
	for _, s := range chosen {
		printTimeline(s, setup, *seed, *step)
	}
	return nil
}

// choose returns the scenarios with these names, or all that the simulator can play.
func choose(names []string) (chosen []scenario.Scenario, _ error) {
	playable := slices.DeleteFunc(scenario.All(), scenario.Scenario.FillsCPU)
	if len(names) == 0 {
		return playable, nil
	}
	var known []string
	for _, s := range playable {
		known = append(known, s.Name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("no scenario is called %q: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, playable[i])
	}
	return chosen, nil
}

func printTable(scenarios []scenario.Scenario, setup sim.Setup, seeds int) {
	summaries := make([]sim.Summary, len(scenarios))
	var players sync.WaitGroup
	for i, s := range scenarios {
		players.Go(func() { summaries[i] = sim.Summarize(s, setup, seeds) })
	}
	players.Wait()

	const row = "| %-17s | %13s | %13s | %10s | %9s | %5s | %11s | %-25s |\n"
	fmt.Printf("Percent, median of %d seeds. A second figure is for the bystanders, or for the protected calls.\n\n", seeds)
	fmt.Printf(row+"|---|--:|--:|--:|--:|--:|--:|---|\n", "scenario", "no limiter", "goodput", "worst seed", "p99 added", "harm", "target", "misses")
	for i, s := range scenarios {
		m := summaries[i]
		// No scenario has both bystanders and protected calls.
		secondTarget := max(s.BystanderTarget, s.ProtectedTarget)
		fmt.Printf(row, "`"+s.Name+"`",
			pair(m.UnlimitedGoodput, s.Target, m.UnlimitedBystanders, s.BystanderTarget),
			pair(m.Goodput, s.Target, max(m.Bystanders, m.Protected), secondTarget),
			pair(m.WorstGoodput, s.Target, 0, 0), fmt.Sprint(m.P99AddedDelay.Milliseconds(), " ms"), percent(m.Harm),
			pair(s.Target, s.Target, secondTarget, secondTarget), strings.Join(m.Misses(s), ", "))
	}
}

// pair shows the figures that have a target.
func pair(first, firstTarget, second, secondTarget float64) string {
	text := "–"
	if firstTarget > 0 {
		text = percent(first)
	}
	if secondTarget > 0 {
		text += " / " + percent(second)
	}
	return text
}

func percent(share float64) string { return fmt.Sprintf("%.1f", 100*share) }
