package adaptivegrpc

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
	"github.com/adaptived/adaptived/internal/adapter/pace"
)

// httpStatusText precedes the status in gRPC's error for a plain HTTP answer, such as a gateway's refusal.
const httpStatusText = "unexpected HTTP status code received from server: "

// answerOf reads what a call's end says of the server's limits.
func answerOf(err error, trailer metadata.MD) pace.Answer {
	if err == nil {
		return pace.Answer{Kind: pace.Accepted}
	}
	if isLocalRefusal(err) {
		return pace.Answer{}
	}
	s := status.Convert(err)
	a := pace.Answer{Kind: kindOf(s, trailer)}
	if a.Refuses() {
		a.RetryAfter = retryAfterIn(s, trailer)
	}
	return a
}

func kindOf(s *status.Status, trailer metadata.MD) pace.Kind {
	switch code, message := s.Code(), s.Message(); {
	case code == codes.ResourceExhausted && isAboutSize(message), code == codes.Canceled, code == codes.DeadlineExceeded:
		return pace.Unknown
	case code == codes.ResourceExhausted, hasHTTPStatus(message, http.StatusTooManyRequests):
		return pace.Limited
	case code != codes.Unavailable && grpccode.Outcome(code) == adaptive.Success:
		return pace.Accepted
	case code != codes.Unavailable:
		return pace.Failed
	case message == adaptive.ErrOverloaded.Error():
		// A server that sheds is working at its capacity, and to hold back would leave it idle.
		return pace.Unknown
	case message == adaptive.ErrBreakerOpen.Error():
		return pace.CutOff
	case len(trailer) > 0, hasHTTPStatus(message, http.StatusServiceUnavailable):
		// A server that refuses at once puts its content type in the trailer. A lost connection has none.
		return pace.Unavailable
	}
	return pace.Unknown
}

// isAboutSize reports gRPC's own use of RESOURCE_EXHAUSTED, which no pace would prevent.
func isAboutSize(message string) bool {
	return strings.Contains(message, "larger than max") || strings.Contains(message, "message too large")
}

func hasHTTPStatus(message string, status int) bool {
	return strings.Contains(message, httpStatusText+strconv.Itoa(status))
}

// retryAfterIn prefers the pushback, as gRPC's own retries do. A negative one is about this call alone.
func retryAfterIn(s *status.Status, trailer metadata.MD) time.Duration {
	if values := trailer[grpccode.PushbackName]; len(values) == 1 {
		if millis, err := strconv.ParseUint(values[0], 10, 32); err == nil {
			return time.Duration(millis) * time.Millisecond
		}
	}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

func credentialsIn(ctx context.Context) pace.Credentials {
	value := func(name string) string { return strings.Join(metadata.ValueFromOutgoingContext(ctx, name), ",") }
	return pace.Credentials{Authorization: value("authorization"), APIKey: value("x-api-key")}
}
