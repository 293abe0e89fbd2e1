package adaptivegrpc_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/adaptived/adaptived/adaptive"
)

func TestAClientsRefusalMatchesTheLimitersError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRule(adaptive.Rule{Match: adaptive.Match{Key: []string{"passthrough:///bufconn"}}, Limit: adaptive.Per(1, time.Minute), Burst: 1}))
		conn := shop{get: outlastsDeadline}.serve(t, nil, inClient(l)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantCode(t, get(ctx, conn), codes.DeadlineExceeded)
		wantCalls(t, l, oneFailure)

		err := follow(t.Context(), conn)
		equal(t, "it matches ErrLimited", errors.Is(err, adaptive.ErrLimited), true)
		equal(t, "the text", err.Error(), `rpc error: code = ResourceExhausted desc = adaptive: a rule's limit is reached: "r"`)
		equal(t, "the delay", status.Convert(err).Details()[0].(*errdetails.RetryInfo).RetryDelay.AsDuration(), 59*time.Second)

		time.Sleep(time.Minute)
		equal(t, "it matches ErrBreakerOpen", errors.Is(get(t.Context(), conn), adaptive.ErrBreakerOpen), true)
		wantCode(t, get(ctx, conn), codes.DeadlineExceeded)
	})
}

func TestAStreamThatCannotConnectIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, listener := newLimiter(t), bufconn.Listen(1)
		must(t, listener.Close())
		wantCode(t, follow(t.Context(), shop{}.serveOn(t, listener, nil, append(inClient(l), dialing(listener))...)), codes.Unavailable)
		wantCalls(t, l, oneFailure)
	})
}

func hasFreeSlot(t *testing.T, l *adaptive.Limiter) bool {
	e, err := l.Explain(t.Context(), adaptive.Request{})
	must(t, err)
	return e.Decision == "allow"
}

func TestAStreamThatIsNeverReadFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, oneAtOnce())
		conn := shop{follow: idle}.serve(t, nil, inClient(l)...)
		ctx, cancel := context.WithCancel(t.Context())
		for _, end := range []func(){cancel, func() { must(t, conn.Close()) }} {
			stream, err := open(ctx, conn)
			must(t, err)
			equal(t, "a free slot while it is open", hasFreeSlot(t, l), false)
			end()
			synctest.Wait()
			equal(t, "a free slot after its end", hasFreeSlot(t, l), true)
			runtime.KeepAlive(stream)
			ctx = t.Context()
		}
	})
}

func TestAForgottenStreamFreesItsSlot(t *testing.T) {
	l := newLimiter(t, oneAtOnce())
	stream, err := open(t.Context(), shop{follow: idle}.serve(t, nil, inClient(l)...))
	must(t, err)
	runtime.GC()
	equal(t, "a free slot while it is held", hasFreeSlot(t, l), false)
	runtime.KeepAlive(stream)
	for start := time.Now(); !hasFreeSlot(t, l); runtime.GC() {
		if time.Since(start) > time.Minute {
			t.Fatal("the slot is still held")
		}
	}
}

func TestACallThatTheServerShedIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMaxQPS(10)), newLimiter(t)
		conn := shop{}.serve(t, inServer(server), inClient(client)...)
		for range 50 {
			_, _ = get(t.Context(), conn), follow(t.Context(), conn)
		}
		calls := server.Status().Calls
		if calls.Shed == 0 {
			t.Fatal("the server shed nothing")
		}
		wantCalls(t, client, adaptive.Calls{Admitted: 100, Succeeded: calls.Admitted, Ignored: calls.Shed})
	})
}

func TestAServersOpenBreakerIsHeldAgainstNoCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := newLimiter(t), newLimiter(t)
		conn := shop{}.serve(t, inServer(server), inClient(client)...)
		for i := range 40 {
			d, _ := server.Admit(t.Context(), adaptive.Request{Route: unaryMethod, Key: string(rune('A' + i))})
			d.Done(adaptive.Failure)
		}
		page := adaptive.Request{Resource: "/page"}
		parent, _ := client.Admit(t.Context(), page)
		_ = get(client.Within(t.Context(), page, parent), conn)
		parent.Done(adaptive.Failure)
		wantCalls(t, client, adaptive.Calls{Admitted: 2, Ignored: 2})
	})
}
