package envoy

import (
	"context"
	"sync"
	"time"
)

// A quarter of the time to Envoy's deadline, within these bounds, is kept as a margin
// for the network.
const minMargin, maxMargin = 2 * time.Millisecond, 100 * time.Millisecond

// answerContext is a call's context, with a deadline that leaves time for the answer.
// It starts a timer only if the call waits, because one costs as much as a decision.
type answerContext struct {
	context.Context
	deadline time.Time

	start sync.Once
	timed context.Context
	// cancel need not be called: gRPC ends the call's context, and with it the timer.
	cancel context.CancelFunc
}

func leavingTimeToAnswer(ctx context.Context) context.Context {
	deadline, ok := ctx.Deadline()
	if !ok {
		return ctx
	}
	return &answerContext{Context: ctx, deadline: deadline.Add(-min(max(time.Until(deadline)/4, minMargin), maxMargin))}
}

func (c *answerContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *answerContext) Done() <-chan struct{}       { return c.started().Done() }
func (c *answerContext) Err() error                  { return c.started().Err() }

func (c *answerContext) started() context.Context {
	c.start.Do(func() { c.timed, c.cancel = context.WithDeadline(c.Context, c.deadline) })
	return c.timed
}
