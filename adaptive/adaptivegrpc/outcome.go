package adaptivegrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
)

// outcomeOf judges a call by its error.
func outcomeOf(err error) adaptive.Outcome {
	switch {
	case err == nil:
		return adaptive.Success
	case errors.Is(err, context.Canceled), wasRefused(err):
		return adaptive.Ignored
	}
	return grpccode.Outcome(status.Code(err))
}

// wasRefused reports whether err is a limiter's refusal, here or in a server.
func wasRefused(err error) bool {
	if isLocalRefusal(err) {
		return true
	}
	// This goes by the message, because a handler that passes a refusal on drops its trailer.
	s := status.Convert(err)
	return s.Code() == codes.ResourceExhausted ||
		s.Code() == codes.Unavailable && (s.Message() == adaptive.ErrOverloaded.Error() || s.Message() == adaptive.ErrBreakerOpen.Error())
}

func isLocalRefusal(err error) bool {
	return errors.Is(err, adaptive.ErrLimited) || errors.Is(err, adaptive.ErrOverloaded) || errors.Is(err, adaptive.ErrBreakerOpen)
}

// serverOutcome ignores a call whose caller has stopped waiting. The deadline is
// the caller's choice, and when it passes the server may first see either that or
// a cancellation.
func serverOutcome(ctx context.Context, err error) adaptive.Outcome {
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
