package proxy

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/adapter/grpccode"
)

// refuseGRPC answers as the interceptors do. A gRPC client would read a 429 as
// UNAVAILABLE, and retry without regard to Retry-After.
func refuseGRPC(w http.ResponseWriter, _ *http.Request, r adaptivehttp.Refusal) {
	header, status := w.Header(), grpccode.Status(r)
	header.Set("Content-Type", "application/grpc")
	header.Set("Grpc-Status", strconv.Itoa(int(status.Code())))
	header.Set("Grpc-Message", url.PathEscape(status.Message()))
	header.Set(grpccode.PushbackName, grpccode.Pushback(r))
}

// grpcDeadline is zero unless the caller gives a timeout. It comes no later than
// the upstream's, which starts to count when the call arrives there.
func grpcDeadline(header http.Header) time.Time {
	lines := header["Grpc-Timeout"]
	if len(lines) == 0 || lines[0] == "" {
		return time.Time{}
	}
	last := len(lines[0]) - 1
	unit := strings.IndexByte("HMSmun", lines[0][last])
	if unit < 0 {
		return time.Time{}
	}
	timeout, err := time.ParseDuration(lines[0][:last] + [...]string{"h", "m", "s", "ms", "us", "ns"}[unit])
	if err != nil {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

// grpcOutcome judges an answer that has been read to its end, if it is gRPC's. gRPC
// sends its failures with 200, and a malformed request gets INTERNAL with a 4xx.
func grpcOutcome(r *http.Response) (_ codes.Code, _ adaptive.Outcome, judged bool) {
	if r == nil || r.StatusCode != http.StatusOK {
		return codes.OK, adaptive.Success, false
	}
	for _, header := range [...]http.Header{r.Trailer, r.Header} {
		if lines := header["Grpc-Status"]; len(lines) > 0 {
			code, err := strconv.ParseUint(lines[0], 10, 32)
			if code == uint64(codes.Unavailable) && adaptivehttp.WasTurnedAway(header) {
				return codes.Unavailable, adaptive.Ignored, true
			}
			return codes.Code(code), grpccode.Outcome(codes.Code(code)), err == nil
		}
	}
	return codes.OK, adaptive.Success, false
}
