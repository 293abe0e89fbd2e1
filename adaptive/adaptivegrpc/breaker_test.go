package adaptivegrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

func TestAMethodWithAFallbackThatHangsIsRefusedAtOnce(t *testing.T) {
	for deadline, want := range map[time.Duration]codes.Code{time.Second: codes.Unavailable, 100 * time.Millisecond: codes.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Resources: []adaptive.Resource{{Match: []string{unaryMethod}, Fallback: &degrade.Response{}}}}))
			conn := shop{get: outlastsDeadline}.serve(t, inServer(l))
			var err error
			for range 2 {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				err = get(ctx, conn)
				cancel()
				synctest.Wait()
			}
			if status.Code(err) != want {
				t.Errorf("after a deadline of %v passed the next call got %v, want %v", deadline, err, want)
			}
		})
	}
}
