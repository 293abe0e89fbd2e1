package proxy

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
)

// grpcService gives every method to handler.
func grpcService(t *testing.T, handler func(grpc.ServerStream) error) string {
	listener := loopback()
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handler(stream) }))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func (r *rig) openStream(ctx context.Context) grpc.ClientStream {
	conn := must(grpc.NewClient(r.listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	r.t.Cleanup(func() { conn.Close() })
	return must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/shop.Shop/Follow"))
}

// bareGRPC is a call that gRPC's own client would not send as it is, nor leave uncanceled.
func (r *rig) bareGRPC(header, value string) *http.Request {
	request := r.request(http.MethodPost, "/shop.Shop/Get", nil)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, header: {value}}
	return request
}

func idle(stream grpc.ServerStream) error {
	<-stream.Context().Done()
	return status.FromContextError(stream.Context().Err()).Err()
}

func TestGRPCCodesCountAsInTheInterceptors(t *testing.T) {
	upstream := grpcService(t, func(stream grpc.ServerStream) error {
		code := must(strconv.Atoi(metadata.ValueFromIncomingContext(stream.Context(), "code")[0]))
		return status.Error(codes.Code(code), "as asked")
	})
	for code := codes.OK; code <= codes.Unauthenticated+1; code++ {
		want := oneSuccess
		switch code {
		case codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss, codes.Unauthenticated + 1:
			want = oneFailure
		case codes.Canceled, codes.ResourceExhausted:
			want = oneIgnored
		}
		t.Run(code.String(), func(t *testing.T) {
			r := newRig(t, upstream, overH2C)
			r.want(r.do(r.bareGRPC("Code", strconv.Itoa(int(code)))), http.StatusOK, "")
			r.wantCalls(want)
		})
	}
}

func TestAGRPCCallIsRefusedWithAGRPCStatus(t *testing.T) {
	upstream := grpcService(t, idle)
	for name, c := range map[string]struct {
		adjust           func(*rig)
		code             codes.Code
		reason, pushback string
	}{
		"rule":   {withPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "closed", Limit: adaptive.Per(0, time.Second)}}}), codes.ResourceExhausted, "rule", "-1"},
		"outage": {func(r *rig) { r.upstream.outage.open.Store(true) }, codes.Unavailable, "breaker", "1000"},
	} {
		t.Run(name, func(t *testing.T) {
			stream := newRig(t, upstream, c.adjust).openStream(t.Context())
			got := status.Convert(stream.RecvMsg(new(emptypb.Empty)))
			trailer := strings.Join(append(stream.Trailer()["adaptived-reason"], stream.Trailer()["grpc-retry-pushback-ms"]...), " ")
			if got.Code() != c.code || !strings.HasPrefix(got.Message(), "adaptive: ") || trailer != c.reason+" "+c.pushback {
				t.Errorf("got %v with the reason and pushback %q", got, trailer)
			}
		})
	}
}

func TestAGRPCStatusInTheTrailerCounts(t *testing.T) {
	r := newRig(t, service(t, func(w http.ResponseWriter, _ *http.Request) {
		// With a length, the call is no stream however slow the machine is.
		w.Header().Set("Content-Length", "1")
		begin(w, "x")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "14")
	}), overH2C)
	r.want(r.do(r.bareGRPC("Te", "trailers")), http.StatusOK, "x")
	r.wantCalls(oneFailure)
}

func TestAGRPCCallersTimeoutIsNoFailure(t *testing.T) {
	upstream := grpcService(t, idle)
	for timeout, want := range map[string]adaptive.Calls{"1n": oneIgnored, "900u": oneIgnored, "5m": oneIgnored, "soon": oneSuccess} {
		t.Run(timeout, func(t *testing.T) {
			r := newRig(t, upstream, overH2C)
			_, _ = io.Copy(io.Discard, r.do(r.bareGRPC("Grpc-Timeout", timeout)).Body)
			if r.wantCalls(want); r.log.String() != "" {
				t.Errorf("the log has %s", &r.log)
			}
		})
	}
	for _, timeout := range []string{"5M", "99999999H"} {
		synctest.Test(t, func(t *testing.T) {
			r := newPipedRig(t, hang, overH2C, withShortTimeout)
			r.want(r.do(r.bareGRPC("Grpc-Timeout", timeout)), http.StatusGatewayTimeout, "")
			r.wantCalls(oneFailure)
		})
	}
}

func TestGRPCToAServiceThatHasNoneIsNoFailure(t *testing.T) {
	s := newService(t, echoWhole)
	s.Config.Protocols = nil
	s.Start()
	r := newRig(t, s.URL, overH2C)
	r.want(r.do(r.bareGRPC("Te", "trailers")), http.StatusBadGateway, "")
	if r.wantCalls(oneIgnored); !strings.Contains(r.log.String(), "h2c") {
		t.Errorf("the log has %s", &r.log)
	}
}

func TestAGRPCServiceThatBreaksACallOffFails(t *testing.T) {
	r := newRig(t, service(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Crash") == "yes" {
			panic(http.ErrAbortHandler)
		}
	}), overH2C)
	r.want(r.do(r.bareGRPC("Crash", "no")), http.StatusOK, "")
	r.want(r.do(r.bareGRPC("Crash", "yes")), http.StatusBadGateway, "")
	r.wantCalls(adaptive.Calls{Admitted: 2, Succeeded: 1, Failed: 1})
}

func TestASilentGRPCStreamHoldsNoSlotAndEndsWithItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan struct{})
		r := newPipedRig(t, func(w http.ResponseWriter, r *http.Request) {
			defer close(ended)
			echo(w, r)
		}, overH2C)
		body, feed := io.Pipe()
		defer feed.Close()
		request := r.bareGRPC("Te", "trailers")
		request.Body = body
		go func() {
			time.Sleep(2 * stallTimeout)
			_, _ = io.WriteString(feed, "first")
		}()
		got := r.do(request)
		wantNext(t, got.Body, "first")
		r.wantCalls(oneIgnored)
		got.Body.Close()
		<-ended
	})
}

// Each would hold a connection to the upstream, and one client connection carries maxStreams of them.
func TestASilentHTTP2UploadToAnHTTP1UpstreamIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newPipedRig(t, echoWhole, overH2C)
		body, feed := io.Pipe()
		defer feed.Close()
		defer time.AfterFunc(2*stallTimeout, func() { feed.Close() }).Stop()
		r.want(r.do(r.request(http.MethodPost, "/", body)), http.StatusRequestTimeout, "")
		r.wantCalls(oneIgnored)
	})
}
