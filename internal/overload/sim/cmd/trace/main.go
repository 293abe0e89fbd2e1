// Command trace plays a recorded hour of a chat service against the simulator's
// model server, at several loads. The file is a CSV with the columns TIMESTAMP,
// ContextTokens and GeneratedTokens, as in the Azure LLM inference traces.
//
//	go run ./internal/overload/sim/cmd/trace AzureLLMInferenceTrace_conv.csv
package main

import (
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/adaptived/adaptived/internal/overload/sim"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "trace:", err)
		os.Exit(2)
	}
}

func run() error {
	server := scenario.UsualModelServer()
	flag.IntVar(&server.MaxBatch, "batch", server.MaxBatch, "the most answers that the server works on at once")
	flag.DurationVar(&server.TokenTime, "token", server.TokenTime, "the time for a token of an answer that is alone")
	flag.DurationVar(&server.PromptTokenTime, "prompt-token", server.PromptTokenTime, "the time to read a token of a prompt")
	flag.Float64Var(&server.Slowdown, "slowdown", server.Slowdown, "the part by which each further answer slows all tokens")
	flag.Parse()
	if flag.NArg() != 1 || server.MaxBatch < 1 || server.TokenTime <= 0 || server.PromptTokenTime < 0 || server.Slowdown < 0 {
		return errors.New("give the path of one trace, a batch and a token time above 0, and no negative figure")
	}
	chats, err := read(flag.Arg(0))
	if err != nil {
		return err
	}
	fmt.Print("On-time tokens are in percent of those under the best fixed cap. Refusals are in percent of the requests.\n\n",
		"| load | best cap | on time with no limiter | on time | refused |\n|---|--:|--:|--:|--:|\n")
	for _, load := range []float64{2, 4} {
		play(fmt.Sprintf("%v times capacity", load), server, chats, load/server.Load(chats))
	}
	for _, load := range []float64{0.8, 0.9, 1} {
		play(fmt.Sprintf("busiest minute at %v of capacity", load), server, chats, server.SpeedForPeak(chats, load))
	}
	return nil
}

func play(name string, server scenario.ModelServer, chats []scenario.Chat, speed float64) {
	s, calls := server.Serve(chats, speed)
	refused := 0
	ours := sim.Adaptive(s, calls, sim.Watcher{Ended: func(_ scenario.Call, fate sim.Fate, _ time.Duration) {
		if fate == sim.Refused {
			refused++
		}
	}})
	limits := sim.BestFixed(s, calls)
	best := sim.Fixed(s, calls, limits...).GoodWork(0).Seconds() / 100
	fmt.Printf("| %s | %d | %.1f | %.1f | %.2f |\n", name, limits[0][0],
		sim.Unlimited(s, calls).GoodWork(0).Seconds()/best, ours.GoodWork(0).Seconds()/best, 100*float64(refused)/float64(len(calls)))
}

func read(path string) (chats []scenario.Chat, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 3 || !slices.Equal(rows[0], []string{"TIMESTAMP", "ContextTokens", "GeneratedTokens"}) {
		return nil, fmt.Errorf("%s needs the header TIMESTAMP,ContextTokens,GeneratedTokens and two rows or more", path)
	}
	var first, last time.Time
	for i, row := range rows[1:] {
		at, timeErr := time.Parse(time.DateTime, row[0])
		prompt, promptErr := strconv.ParseUint(row[1], 10, 24)
		answer, answerErr := strconv.ParseUint(row[2], 10, 24)
		if err := errors.Join(timeErr, promptErr, answerErr); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		if i == 0 {
			first = at
		} else if at.Before(last) {
			return nil, fmt.Errorf("%s:%d: the rows are not in order of time", path, i+2)
		}
		last, chats = at, append(chats, scenario.Chat{At: at.Sub(first), PromptTokens: int(prompt), AnswerTokens: int(answer)})
	}
	if last.Equal(first) {
		return nil, fmt.Errorf("%s: all rows have the same time", path)
	}
	return chats, nil
}
