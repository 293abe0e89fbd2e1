package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	llamaName  = "llama-server"
	llamaSlots = 8
	// handSet is the concurrency rule of someone who knows how many slots there are.
	handSet contender.Limiter = "fixed-8"
	// answerTime is how long the mean answer takes while the batch is full.
	answerTime = time.Second
	// firstTokenWithin is how soon an answer must begin for its tokens to count.
	firstTokenWithin = 500 * time.Millisecond
	// The loads are multiples of the measured capacity.
	calmLoad, surgeLoad = 0.375, 8
)

// llamaSuite plays llama-server against each of its limiters, with the same calls.
type llamaSuite []contender.Limiter

func (llamaSuite) needs() []program { return []program{llama, pythonWithGGUF} }

func (limiters llamaSuite) play(ctx context.Context, b bench) (findings, error) {
	log.Print("measuring the capacity of ", llamaName)
	p, err := measurePace(ctx)
	if err != nil {
		return findings{}, fmt.Errorf("%s: %w", llamaName, err)
	}
	s := p.server()
	s.cutPhases(b.maxPhase)
	results, err := playAll(ctx, b, s.trials(limiters))
	return p.findings(results), err
}

// pace is the time between an answer's tokens while the batch is full. A call's work is its tokens at that pace.
type pace time.Duration

func (p pace) tokens(work time.Duration) int {
	return min(max(1, int(math.Round(float64(work)/float64(p)))), longestAnswer)
}

func (p pace) server() server {
	const answersASecond = llamaSlots * float64(time.Second) / float64(answerTime)
	site, _ := scenario.Named("late-headers")
	completions := route("/v1/completions", answerTime, calmLoad*answersASecond, surgeLoad*answersASecond)
	completions.Method, completions.Stream = http.MethodPost, scenario.Stream{EventEvery: time.Duration(p), LateHeaders: true}
	return server{
		Scenario: scenario.Scenario{
			Name: llamaName, Phases: site.Phases, Groups: site.Groups,
			Backends: []scenario.Backend{{Slots: []int{llamaSlots}}}, Routes: []scenario.Route{completions},
			// An allowance is on top of the first token's own time.
			Allowance: firstTokenWithin - time.Duration(p), Patience: site.WithDefaults().Patience,
		},
		program: llama, proxied: true, ask: p.ask,
	}
}

// ask turns the prompt cache off, since real prompts differ, and takes the likeliest token, which is a whole word.
func (p pace) ask(call scenario.Call, r *http.Request) {
	body := fmt.Appendf(nil, `{"prompt":"Tell me a story.","cache_prompt":false,"temperature":0,"stream":true,"ignore_eos":true,"max_tokens":%d}`, p.tokens(call.Work))
	r.Header.Set("Content-Type", "application/json")
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	r.ContentLength = int64(len(body))
}

// measurePace times full batches twice, since the pace depends on the answers'
// length, and the first figure says what that will be.
func measurePace(ctx context.Context) (pace, error) {
	p := pace(20 * time.Millisecond)
	err := inFolder(ctx, func(c *procgroup.Group, folder string) error {
		address, err := trial{server: p.server()}.startServer(c, folder)
		if err != nil {
			return err
		}
		if p, err = p.timeBatches(c.Ctx, address, 2); err != nil {
			return err
		}
		p, err = p.timeBatches(c.Ctx, address, 5)
		return err
	})
	return p, err
}

// timeBatches asks for so many batches of mean answers at once, and returns the pace that they had.
func (p pace) timeBatches(ctx context.Context, address string, batches int) (pace, error) {
	s := p.server().Scenario
	s.Allowance, s.Patience = time.Minute, time.Minute
	start := time.Now()
	run, err := loadgen.PlayAs(ctx, s, slices.Repeat([]scenario.Call{{Work: answerTime}}, batches*llamaSlots), p.ask, address)
	if lost := len(run) - run.Count(loadgen.Good); lost > 0 {
		err = fmt.Errorf("%d of the %d answers that measure its capacity did not end whole", lost, len(run))
	}
	return pace(time.Since(start) / time.Duration(batches*p.tokens(answerTime))), err
}
