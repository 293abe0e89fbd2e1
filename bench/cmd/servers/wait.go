package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/bench/internal/timeline"
)

const (
	waitName    = "postgres-wait"
	waitWorkers = 500
	waitLength  = 20 * time.Second
	// The sleep stands in for a disk, whose speed would differ from machine to machine.
	slowWrite = "INSERT INTO orders (item) SELECT 'book' FROM pg_sleep(0.02)"
)

// waitSuite plays a batch job against each of its limiters.
type waitSuite []contender.Limiter

func (waitSuite) needs() []program { return []program{postgres} }

func (limiters waitSuite) play(ctx context.Context, b bench) (findings, error) {
	// The first job, with a worker for each connection, shows the pool's capacity.
	jobs := []*job{{workers: poolSize, limiter: contender.None}}
	for _, l := range limiters {
		jobs = append(jobs, &job{workers: waitWorkers, limiter: l})
	}
	for _, j := range jobs {
		log.Print("playing ", j)
		j.length = cut(waitLength, b.maxPhase)
		if err := inFolder(ctx, func(c *procgroup.Group, folder string) error { return j.play(c, b, folder) }); err != nil {
			return findings{}, fmt.Errorf("%v: %w", j, err)
		}
		if err := j.writes.firstError(); err != nil {
			log.Print("WARNING: the first error was: ", err)
		}
		if b.timeline {
			fmt.Println(j.timeline(b.interval))
		}
	}
	return waitFindings(jobs), nil
}

// job is workers that each make one write after another, from a cold start.
type job struct {
	workers int
	limiter contender.Limiter
	length  time.Duration

	writes   writes
	statuses timeline.Log
}

// write is what came of one write. It ended so long after the start of its job.
type write struct {
	ended, inWait, inPool time.Duration
	err                   error
	// unsent marks one that was still in Wait when the job ended.
	unsent bool
}

func (j *job) String() string {
	return fmt.Sprintf("%s, %d workers with %s", waitName, j.workers, j.limiter.Title())
}

func (j *job) play(c *procgroup.Group, b bench, folder string) error {
	initdb, err := postgres.find()
	if err != nil {
		return err
	}
	if err := startPostgres(c, initdb, folder); err != nil {
		return err
	}
	pool, err := openPool(c.Ctx, folder)
	if err != nil {
		return err
	}
	defer pool.Close()
	w := writer{pool: pool}
	if j.limiter == contender.Ours {
		if w.limiter, err = adaptive.New(); err != nil {
			return err
		}
		defer w.limiter.Close()
		if b.timeline {
			c.Members.Go(func() { j.statuses.Poll(c.Ctx, b.interval, w.status) })
		}
	}
	j.run(c.Ctx, w)
	return nil
}

func (j *job) run(ctx context.Context, w writer) {
	start := time.Now()
	j.statuses.Start = start
	// A deadline would tell the limiter more than a batch job knows.
	running, stop := context.WithCancel(ctx)
	defer stop()
	time.AfterFunc(j.length, stop)
	byWorker := make([]writes, j.workers)
	var workers sync.WaitGroup
	for i := range byWorker {
		workers.Go(func() {
			for running.Err() == nil {
				made := w.writeInTurn(ctx, running)
				made.ended = time.Since(start)
				if byWorker[i] = append(byWorker[i], made); made.err != nil {
					time.Sleep(100 * time.Millisecond) // or quick errors would fill the memory
				}
			}
		})
	}
	workers.Wait()
	j.writes = slices.Concat(byWorker...)
}

// writer writes through a pool, and through a limiter unless that is nil.
type writer struct {
	pool    *pgxpool.Pool
	limiter *adaptive.Limiter
}

// writeInTurn gives up waiting when running ends, but lets a write that has its turn finish.
func (w writer) writeInTurn(ctx, running context.Context) write {
	if w.limiter == nil {
		return w.write(ctx)
	}
	asked := time.Now()
	turn, err := w.limiter.Wait(running, adaptive.Request{Resource: "orders"})
	inWait := time.Since(asked)
	switch {
	case errors.Is(err, context.Canceled) && running.Err() != nil:
		return write{inWait: inWait, unsent: true}
	case err != nil:
		return write{inWait: inWait, err: err}
	}
	made, outcome := w.write(ctx), adaptive.Success
	if made.inWait = inWait; made.err != nil {
		outcome = adaptive.Failure
	}
	turn.Done(outcome)
	return made
}

func (w writer) write(ctx context.Context) write {
	asked := time.Now()
	conn, err := w.pool.Acquire(ctx)
	made := write{inPool: time.Since(asked), err: err}
	if err == nil {
		defer conn.Release()
		_, made.err = conn.Exec(ctx, slowWrite)
	}
	return made
}

func (w writer) status() (string, error) {
	status, err := json.Marshal(w.limiter.Status())
	return string(status), err
}
