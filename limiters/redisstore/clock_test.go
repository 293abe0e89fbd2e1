package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
)

func TestAClockThatIsSetBackAnHourIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	server, later := redistest.Start(t), midnight.Add(time.Hour)
	for i, q := range []*keytable.Limit{token(1, time.Second, 1), leaky(1, time.Second, 1), fixed(1, time.Second), sliding(1, time.Second)} {
		for _, step := range []struct {
			at time.Time
			ok bool
		}{{later, true}, {midnight, false}, {midnight.Add(2 * time.Second), true}} {
			// setTime moves a node's own clock too, and that never goes back.
			s := newSharedCounter(t, server, fmt.Sprint(i, ":"))
			if s.setTime(step.at); decide(s, false, []charge{on(q, 1, 1)}) != step.ok {
				t.Errorf("%v at %v: passed is not %t", q.Spec().Algorithm, step.at, step.ok)
			}
		}
	}
}
