package hiddenlimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Workers is how many callers [Drive] runs.
const Workers = 32

// Score is how a client did in one run, from its first call to its last.
type Score struct {
	// Achieved is the calls accepted, as a share of the limit times the run's length.
	// A first burst can take it over 1.
	Achieved float64
	// Refused is the share of the answers that were the API's refusals.
	Refused float64
	// Errors counts the calls that got no answer.
	Errors int
}

// The target for a client.
const (
	LeastAchieved = 0.9
	MostRefused   = 0.05
)

// MeetsTarget reports a score within the target, with no error.
func (s Score) MeetsTarget() bool {
	return s.Achieved >= LeastAchieved && s.Refused < MostRefused && s.Errors == 0
}

// Drive has workers call without a break for the given time. Calls that end after that are not counted.
func Drive(ctx context.Context, spec Spec, length time.Duration, call func(context.Context) (accepted bool, err error)) Score {
	// A deadline would be sent to a gRPC server, which may then fail a call just before it.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(length, cancel).Stop()
	var accepted, refused, failed atomic.Int64
	var workers sync.WaitGroup
	for range Workers {
		workers.Go(func() {
			for {
				switch ok, err := call(ctx); {
				case ctx.Err() != nil:
					return
				case err != nil:
					failed.Add(1)
					// On fake time, a loop that never blocks would stop the clock.
					time.Sleep(time.Millisecond)
				case ok:
					accepted.Add(1)
				default:
					refused.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return Score{
		Achieved: float64(accepted.Load()) / spec.allows(length),
		Refused:  float64(refused.Load()) / float64(max(1, accepted.Load()+refused.Load())),
		Errors:   int(failed.Load()),
	}
}
