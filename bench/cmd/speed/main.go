// Command speed runs the micro-benchmarks on one CPU and on two, and prints
// their medians as a Markdown table. Run it from the bench folder.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"
)

const benchmarks = "github.com/adaptived/adaptived/bench"

func main() {
	rounds := flag.Int("rounds", 5, "how often to run them all; rounds spread a machine's drift over every contender")
	benchtime := flag.Duration("benchtime", 200*time.Millisecond, "time for each benchmark in each round")
	pattern := flag.String("bench", ".", "run only the benchmarks that match this `regexp`")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*rounds, *benchtime, *pattern); err != nil {
		log.Fatal("speed: ", err)
	}
}

func run(rounds int, benchtime time.Duration, pattern string) error {
	if rounds < 1 {
		return fmt.Errorf("-rounds is %d: give 1 or more", rounds)
	}
	var all figures
	for round := range rounds {
		log.Printf("round %d of %d", round+1, rounds)
		cmd := exec.Command("go", "test", "-run", "^$", "-bench", pattern, "-skip", "Redis|StateFile", "-benchtime", benchtime.String(), "-cpu", "1,2", benchmarks)
		cmd.Stderr = os.Stderr
		output, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, output)
		}
		all.read(string(output))
	}
	if len(all) == 0 {
		return errors.New("-bench matches no benchmark: " + pattern)
	}
	fmt.Printf("Medians of %d rounds. On 2 CPUs, two goroutines share one limiter and the time is the wall time for each call.\n", rounds)
	fmt.Print("A ratio is the fastest peer's time over ours: above 1, ours is faster.\n\n", all.markdown())
	return nil
}
