package adaptivegrpc

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

// refusal is a status error that also matches the Limiter's own.
type refusal struct {
	reply.Refusal
}

func refusalOf(d adaptive.Decision, err error) *refusal {
	return &refusal{reply.RefusalOf(d, err)}
}

func (r *refusal) Error() string { return grpccode.Status(r.Refusal).String() }
func (r *refusal) Unwrap() error { return r.Err }

// GRPCStatus has a RetryInfo if a retry can pass.
func (r *refusal) GRPCStatus() *status.Status {
	s := grpccode.Status(r.Refusal)
	if r.RetryAfter <= 0 || !r.CanRetry() {
		return s
	}
	detailed, _ := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.RetryAfter)}) // fails only for OK
	return detailed
}

// trailer has the pushback, and the headers of an HTTP refusal.
func (r *refusal) trailer() metadata.MD {
	trailer := metadata.Pairs(grpccode.PushbackName, grpccode.Pushback(r.Refusal))
	r.SetHeaders(func(name, value string) { trailer.Set(name, value) })
	return trailer
}
