// Command random scores the control law on random scenarios or sites in the simulator,
// against the best fixed concurrency limit for each phase, chosen with hindsight.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

// heldOutSeed is the first seed that is only ever reported on. Tune on those below it.
const heldOutSeed = 2_000_000

func main() {
	from := flag.Uint64("from", heldOutSeed, "the first seed; tune the law only on seeds below the default")
	count := flag.Int("count", 1000, "how many scenarios to play")
	worst := flag.Int("worst", 10, "how many of the worst to list")
	sites := flag.Bool("sites", false, "play random sites in place of scenarios with one route and one replica")
	streams := flag.Bool("streams", false, "play random services that answer in streams")
	flag.Parse()
	if *count < 1 || *worst < 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "random: -count must be at least 1 and -worst at least 0, with no other arguments")
		os.Exit(2)
	}

	compare, groups, goal := sim.Compare, scenarioGroups(), 0.95
	if *sites {
		compare = sim.CompareSite
	} else if *streams {
		compare, groups, goal = sim.CompareStream, streamGroups(), 0.9
	}
	results := play(compare, *from, *count)
	slices.SortFunc(results, func(a, b sim.Comparison) int { return cmp.Compare(a.Ratio(), b.Ratio()) })
	if *sites {
		printSites(results, min(*worst, *count))
		return
	}
	printGroups(results, groups, goal)
	fmt.Print("\n| seed | scenario | ratio |\n|--:|---|--:|\n")
	for _, r := range results[:min(*worst, len(results))] {
		fmt.Printf("| %d | %s | %.2f |\n", r.Seed, r.Scenario.Name, r.Ratio())
	}
}

func play(compare func(seed uint64) sim.Comparison, from uint64, count int) []sim.Comparison {
	results := make([]sim.Comparison, count)
	var taken atomic.Int64
	var players sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		players.Go(func() {
			for i := taken.Add(1) - 1; i < int64(count); i = taken.Add(1) - 1 {
				results[i] = compare(from + uint64(i))
			}
		})
	}
	players.Wait()
	return results
}

// group is one row of the table.
type group struct {
	name string
	has  func(scenario.Scenario) bool
}

func scenarioGroups() []group {
	const slow = 500 * time.Millisecond
	kind := func(service scenario.Service, isSlow bool) func(scenario.Scenario) bool {
		return func(s scenario.Scenario) bool { return s.Service == service && s.Phases[0].Work > slow == isSlow }
	}
	return []group{
		{"pool, work up to 500 ms", kind(scenario.Pool, false)},
		{"pool, slower", kind(scenario.Pool, true)},
		{"thrashing, work up to 500 ms", kind(scenario.Thrashing, false)},
		{"thrashing, slower", kind(scenario.Thrashing, true)},
	}
}

func streamGroups() []group {
	const few = 16
	kind := func(service scenario.Service, hasFew bool) func(scenario.Scenario) bool {
		return func(s scenario.Scenario) bool {
			return s.Backends[0].Service == service && s.Phases[0].Slots <= few == hasFew
		}
	}
	return []group{
		{"pool, up to 16 slots", kind(scenario.Pool, true)},
		{"pool, more", kind(scenario.Pool, false)},
		{"batching, up to 16 slots", kind(scenario.Batching, true)},
		{"batching, more", kind(scenario.Batching, false)},
	}
}

// printGroups takes the results in order of ratio.
func printGroups(results []sim.Comparison, groups []group, goal float64) {
	fmt.Printf("| scenarios | count | at least %v× | under 0.75× | median | worst |\n|---|--:|--:|--:|--:|--:|\n", goal)
	for _, group := range append([]group{{"all", func(scenario.Scenario) bool { return true }}}, groups...) {
		var ratios []float64
		for _, r := range results {
			if group.has(r.Scenario) {
				ratios = append(ratios, r.Ratio())
			}
		}
		if n := len(ratios); n > 0 {
			short, _ := slices.BinarySearch(ratios, goal)
			bad, _ := slices.BinarySearch(ratios, 0.75)
			fmt.Printf("| %s | %d | %.1f%% | %d | %.3f | %.2f |\n", group.name, n, 100*float64(n-short)/float64(n), bad, ratios[n/2], ratios[0])
		}
	}
}
