// Package grpccode translates between a limiter and gRPC's status codes, for the
// interceptors and the reverse proxy alike.
package grpccode

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/reply"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// PushbackName is the trailer that holds a [Pushback].
const PushbackName = "grpc-retry-pushback-ms"

// Outcome judges a call by its code. One that blames the caller is a success, and
// one that gRPC does not define is a failure, as UNKNOWN is.
func Outcome(code codes.Code) adaptive.Outcome {
	switch code {
	case codes.Canceled, codes.ResourceExhausted:
		return adaptive.Ignored
	case codes.OK, codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.Unauthenticated,
		codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.Unimplemented:
		return adaptive.Success
	}
	return adaptive.Failure
}

// Status gives a refusal its code and message.
func Status(r reply.Refusal) *status.Status {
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

// Pushback is the milliseconds until a retry, and negative if none can pass.
func Pushback(r reply.Refusal) string {
	if !r.CanRetry() {
		return "-1"
	}
	// Some clients read 32 bits, and take more for an order to stop.
	return strconv.FormatInt(min(roundup.To(time.Millisecond, r.RetryAfter), math.MaxInt32), 10)
}

// HTTPStatus is the status that google.rpc.Code gives for a code. Rules refund by it.
func HTTPStatus(code codes.Code) int {
	const clientClosedRequest = 499
	switch code {
	case codes.OK:
		return http.StatusOK
	case codes.Canceled:
		return clientClosedRequest
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}
