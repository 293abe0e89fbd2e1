// Package demo surges a fragile service on loopback, without protection and then
// with it, and shows both runs as text and on the dashboard.
package demo

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/daemon/localurl"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
	"github.com/adaptived/adaptived/internal/workload/model"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	workers  = 10
	work     = 40 * time.Millisecond
	capacity = workers * float64(time.Second/work)
	// The load is in multiples of the capacity.
	calmLoad, surgeLoad = 0.5, 3
	// The phases are in ticks.
	calmTicks, surgeTicks, afterTicks = 3, 10, 3
	// Both runs send the same calls.
	seed = 1

	anyPort = "127.0.0.1:0"
)

// Config says how to run the demo.
type Config struct {
	// Dashboard is where the dashboard is served, to this machine alone.
	Dashboard net.Listener
	// Tick is the time that one line stands for. The demo lasts about 35.
	Tick time.Duration
	// Keep leaves the dashboard up at the end, until the context ends.
	Keep bool
}

// Run plays the demo, and stops all that it started. An interrupted demo is not an error.
func Run(ctx context.Context, c Config, out io.Writer) error {
	// Observe mode admits everything, so the dashboard can show the unprotected run too.
	limiter, err := adaptive.New(adaptive.WithMode(adaptive.Observe), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer limiter.Close()
	admin, err := adaptiveadmin.New(limiter)
	if err != nil {
		return err
	}
	defer admin.Close()
	dashboard := serve(admin, c.Dashboard)
	defer dashboard.stop()
	s := surgeScenario(c.Tick)
	listener, err := net.Listen("tcp", anyPort)
	if err != nil {
		return err
	}
	// The pattern names the route, which a single caller could not show to be safe.
	mux := http.NewServeMux()
	mux.Handle("/work", model.New(s))
	service := serve(adaptivehttp.Handler(limiter, mux), listener)
	defer service.stop()

	fmt.Fprintf(out, "A service with %d workers and %v of work a request can answer %.0f requests a second.\n", workers, work, capacity)
	fmt.Fprintf(out, "It gets %.0f a second for %v, twice. The limiter is not told its capacity.\n", surgeLoad*capacity, surgeTicks*c.Tick)
	fmt.Fprintf(out, "Dashboard: %s\n", dashboard.url)
	if err := show(ctx, limiter, player{s, listener.Addr().String(), c.Tick, out}); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if c.Keep {
		fmt.Fprintf(out, "\nThe dashboard stays at %s until Ctrl-C.\n", dashboard.url)
		<-ctx.Done()
	}
	return nil
}

func surgeScenario(tick time.Duration) scenario.Scenario {
	phase := func(ticks time.Duration, load float64) scenario.Phase {
		return scenario.Phase{Duration: ticks * tick, Slots: workers, Work: work, Rate: load * capacity}
	}
	return scenario.Scenario{Phases: []scenario.Phase{phase(calmTicks, calmLoad), phase(surgeTicks, surgeLoad), phase(afterTicks, calmLoad)}}
}

func show(ctx context.Context, limiter *adaptive.Limiter, p player) error {
	without, err := p.play(ctx, "Without protection (observe mode)")
	if err != nil {
		return err
	}
	if err := limiter.Tune(adaptive.Tuning{Mode: new(adaptive.Adaptive)}, 0); err != nil {
		return err
	}
	with, err := p.play(ctx, "With adaptived")
	if err != nil {
		return err
	}
	return p.compare(without, with)
}

// player plays the scenario and describes it.
type player struct {
	scenario scenario.Scenario
	target   string
	tick     time.Duration
	out      io.Writer
}

// play writes a line each tick, for the calls that ended in it.
func (p player) play(ctx context.Context, title string) (run loadgen.Run, err error) {
	calls := p.scenario.Calls(seed)
	// It has room for every result, so that a slow terminal holds up no call.
	results := make(chan loadgen.Result, len(calls))
	go func() {
		defer close(results)
		run, err = loadgen.Watch(ctx, p.scenario, calls, func(r loadgen.Result) { results <- r }, p.target)
	}()
	p.heading(title)
	var ended loadgen.Run
	for ticks, ticker := time.Duration(0), time.Tick(p.tick); ; {
		select {
		case r, more := <-results:
			if !more {
				return run, err
			}
			ended = append(ended, r)
		case <-ticker:
			if ticks++; ticks*p.tick <= p.scenario.Duration() {
				p.line(ticks*p.tick, calls, ended)
			}
			ended = ended[:0]
		}
	}
}

type server struct {
	url  string
	stop func()
}

func serve(h http.Handler, listener net.Listener) server {
	// It counts the connections too, since Close does not wait for their handlers.
	var serving sync.WaitGroup
	s := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	s.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			serving.Add(1)
		case http.StateClosed:
			serving.Done()
		default:
		}
	}
	serving.Go(func() { _ = s.Serve(listener) }) // a failure shows as failed calls
	return server{url: localurl.Of(listener.Addr()) + "/", stop: func() {
		s.Close()
		serving.Wait()
	}}
}
