package adaptivegrpc

import (
	"context"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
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
	// serverAsked says that a client held the call back for its server's limits.
	serverAsked bool
}

func (r *refusal) status() *status.Status {
	s := grpccode.Status(r.Refusal)
	if r.serverAsked && s.Code() == codes.ResourceExhausted {
		return status.New(s.Code(), "adaptive: the server limits calls, and has no room for this one yet")
	}
	return s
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

// refuse puts the pushback and the headers of an HTTP refusal in the trailer. It
// sends no header, because a client does not retry a call that had one.
func refuse(ctx context.Context, d *adaptive.Decision, err error) error {
	r := &refusal{Refusal: reply.RefusalOf(*d, err)}
	trailer := metadata.Pairs(grpccode.PushbackName, grpccode.Pushback(r.Refusal))
	r.SetHeaders(func(name, value string) { trailer.Set(name, value) })
	_ = grpc.SetTrailer(ctx, trailer) // fails only when the caller has gone
	return r
}
