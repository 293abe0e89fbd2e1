package adaptivegrpc_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
)

func TestAClientWithARetryPolicyHonoursThePushback(t *testing.T) {
	retries := grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
		"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`)
	sends := shop{follow: func(s grpc.ServerStream) error { return s.SendMsg(new(emptypb.Empty)) }}
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRule(adaptive.Rule{Limit: adaptive.Per(3, time.Second), Burst: 1}))
		conn := sends.serve(t, inServer(l), retries)
		must(t, get(t.Context(), conn))
		start := time.Now()
		must(t, get(t.Context(), conn))
		equal(t, "the wait", time.Since(start), 334*time.Millisecond)
		must(t, follow(t.Context(), conn))
		equal(t, "both waits", time.Since(start), 668*time.Millisecond)
		equal(t, "the refusals", l.Status().Calls.Limited, 2)

		closed := newLimiter(t, withRule(adaptive.Rule{Limit: adaptive.Per(0, time.Second)}))
		var trailer metadata.MD
		wantCode(t, get(t.Context(), sends.serve(t, inServer(closed), retries), grpc.Trailer(&trailer)), codes.ResourceExhausted)
		equal(t, "the attempts at a call that can never pass", closed.Status().Calls.Limited, 1)
		for name, want := range map[string]string{"grpc-retry-pushback-ms": "-1", "adaptived-reason": "rule", "adaptived-rule": "r"} {
			equal(t, name, strings.Join(trailer[name], ","), want)
		}
	})
}

func TestThePushbackFitsIn32Bits(t *testing.T) {
	conn := shop{}.serve(t, inServer(newLimiter(t, withRule(adaptive.Rule{Limit: adaptive.Per(1, 100*24*time.Hour)}))))
	var trailer metadata.MD
	must(t, get(t.Context(), conn))
	wantCode(t, get(t.Context(), conn, grpc.Trailer(&trailer)), codes.ResourceExhausted)
	equal(t, "the pushback", strings.Join(trailer["grpc-retry-pushback-ms"], ","), "2147483647")
}

func TestACallersDeadlineOrBadMessageIsNotTheServersFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		conn := shop{
			get:    outlastsDeadline,
			follow: func(s grpc.ServerStream) error { return s.RecvMsg(new(wrapperspb.StringValue)) },
		}.serve(t, inServer(l))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		wantCode(t, get(ctx, conn), codes.DeadlineExceeded)

		stream, err := open(t.Context(), conn)
		must(t, err)
		must(t, stream.SendMsg(wrapperspb.Bytes([]byte{0xff})))
		wantCode(t, stream.RecvMsg(new(emptypb.Empty)), codes.Internal)
		wantCalls(t, l, adaptive.Calls{Admitted: 2, Ignored: 2})
	})
}

func TestANestedCallSharesTheSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, oneAtOnce())
		nested := func(ctx context.Context) error {
			_, err := adaptive.Do(ctx, l, adaptive.Request{Resource: "db"}, func(context.Context) (int, error) { return 1, nil }, nil)
			return err
		}
		conn := shop{get: nested, follow: func(s grpc.ServerStream) error { return nested(s.Context()) }}.serve(t, inServer(l))
		must(t, get(t.Context(), conn))
		equal(t, "the stream's end", follow(t.Context(), conn).Error(), "EOF")
		wantCalls(t, l, adaptive.Calls{Admitted: 2, Succeeded: 2})
	})
}

func TestPassingOnARefusalIsNotAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		conn := shop{get: func(context.Context) error { return fmt.Errorf("the database: %w", adaptive.ErrBreakerOpen) }}.serve(t, inServer(l))
		wantCode(t, get(t.Context(), conn), codes.Unknown)
		wantCalls(t, l, oneIgnored)
	})
}

func identifying(t *testing.T) *adaptive.Limiter {
	return newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Identify: adaptive.Identify{
		KeyHeader: "X-Api-Key", PriorityHeader: "X-Priority", LabelHeaders: map[string]string{"host": "Host"},
	}}))
}

func TestDescribeReadsARealCall(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l, described := identifying(t), make(chan string, 1)
	conn := shop{}.serveOn(t, listener, inServer(l, adaptivegrpc.WithRequest(func(ctx context.Context, method string) adaptive.Request {
		r := adaptivegrpc.Describe(ctx, l, method)
		described <- fmt.Sprintln(r.Resource, r.Key, r.Priority, r.Labels)
		return r
	})), grpc.WithAuthority("Shop.example:443"))
	for want, pairs := range map[string][]string{
		"127.0.0.1 normal": nil,
		"192.0.2.7 high":   {"x-forwarded-for", "203.0.113.1, 192.0.2.7", "x-priority", "high"},
		"partner-1 normal": {"x-api-key", "partner-1"},
	} {
		must(t, get(metadata.AppendToOutgoingContext(t.Context(), pairs...), conn))
		equal(t, "the request", <-described, unaryMethod+" "+want+" [{host shop.example}]\n")
	}
}

func TestAnUntrustedPeerChoosesNeitherAddressNorPriority(t *testing.T) {
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("x-forwarded-for", "203.0.113.1", "x-priority", "critical"))
	from := func(ip string) context.Context {
		return peer.NewContext(ctx, &peer.Peer{Addr: &net.TCPAddr{IP: net.ParseIP(ip), Port: 1}})
	}
	for want, ctx := range map[string]context.Context{"192.0.2.7": from("192.0.2.7"), "2001:db8::/64": from("2001:db8::9"), "@": ctx} {
		r := adaptivegrpc.Describe(ctx, identifying(t), strings.Repeat("/m", adaptive.MaxResourceBytes))
		equal(t, "the key", r.Key, want)
		equal(t, "the priority", r.Priority, adaptive.Normal)
		equal(t, "the resource's length", len(r.Resource), adaptive.MaxResourceBytes)
	}
}
