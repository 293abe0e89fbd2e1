package adaptivegrpc

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/roundup"
)

// refusal is a status error that also matches the Limiter's own.
type refusal struct {
	adaptivehttp.Refusal
}

func refusalOf(d adaptive.Decision, err error) *refusal {
	return &refusal{adaptivehttp.RefusalOf(d, err)}
}

func (r *refusal) Error() string { return r.status().String() }
func (r *refusal) Unwrap() error { return r.Err }

// GRPCStatus has a RetryInfo if a retry can pass.
func (r *refusal) GRPCStatus() *status.Status {
	s := r.status()
	if r.RetryAfter <= 0 || !r.CanRetry() {
		return s
	}
	detailed, _ := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.RetryAfter)}) // fails only for OK
	return detailed
}

func (r *refusal) status() *status.Status {
	switch {
	case errors.Is(r.Err, adaptive.ErrLimited):
		return status.New(codes.ResourceExhausted, fmt.Sprintf("%v: %q", r.Err, r.Rule))
	case errors.Is(r.Err, adaptive.ErrOverloaded), errors.Is(r.Err, adaptive.ErrBreakerOpen):
		return status.New(codes.Unavailable, r.Err.Error())
	case errors.Is(r.Err, adaptive.ErrInvalidRequest):
		return status.New(codes.InvalidArgument, r.Err.Error())
	}
	return status.FromContextError(r.Err)
}

// trailer has the pushback, and the headers of an HTTP refusal.
func (r *refusal) trailer() metadata.MD {
	millis := int64(-1)
	if r.CanRetry() {
		// Some clients read 32 bits, and take more for an order to stop.
		millis = min(roundup.To(time.Millisecond, r.RetryAfter), math.MaxInt32)
	}
	trailer := metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(millis, 10))
	r.SetHeaders(func(name, value string) { trailer.Set(name, value) })
	return trailer
}
