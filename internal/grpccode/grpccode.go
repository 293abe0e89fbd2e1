// Package grpccode says what a gRPC status code means to a limiter. It takes the
// code as a number, so that the reverse proxy links no gRPC.
package grpccode

import "github.com/adaptived/adaptived/adaptive"

const (
	ok                 = 0
	canceled           = 1
	invalidArgument    = 3
	notFound           = 5
	alreadyExists      = 6
	permissionDenied   = 7
	resourceExhausted  = 8
	failedPrecondition = 9
	aborted            = 10
	outOfRange         = 11
	unimplemented      = 12
	unauthenticated    = 16
)

// Outcome judges a call by its code. One that blames the caller is a success, and
// one that gRPC does not define is a failure, as UNKNOWN is.
func Outcome(code uint32) adaptive.Outcome {
	switch code {
	case canceled, resourceExhausted:
		return adaptive.Ignored
	case ok, invalidArgument, notFound, alreadyExists, permissionDenied, unauthenticated,
		failedPrecondition, aborted, outOfRange, unimplemented:
		return adaptive.Success
	}
	return adaptive.Failure
}
