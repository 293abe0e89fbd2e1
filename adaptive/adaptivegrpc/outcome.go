package adaptivegrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/grpccode"
)

// outcomeOf judges a call by its error.
func outcomeOf(err error) adaptive.Outcome {
	switch {
	case err == nil:
		return adaptive.Success
	case errors.Is(err, context.Canceled),
		errors.Is(err, adaptive.ErrLimited), errors.Is(err, adaptive.ErrOverloaded), errors.Is(err, adaptive.ErrBreakerOpen):
		return adaptive.Ignored
	}
	s := status.Convert(err)
	// A server that sheds is working at its capacity. Asking for its trailer would cost every call.
	if s.Code() == codes.Unavailable && s.Message() == adaptive.ErrOverloaded.Error() {
		return adaptive.Ignored
	}
	return grpccode.Outcome(s.Code())
}

// servedOutcome ignores a call whose caller has stopped waiting. The deadline is
// the caller's choice, and when it passes the server may first see either that or
// a cancellation.
func servedOutcome(ctx context.Context, err error) adaptive.Outcome {
	if ctx.Err() != nil {
		return adaptive.Ignored
	}
	if err != nil {
		// A dependency that was given the deadline can report it before ctx does.
		if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
			return adaptive.Ignored
		}
	}
	return outcomeOf(err)
}
