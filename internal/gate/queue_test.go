package gate

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := queue{capacity: 4, maxWait: 50}
		var (
			now        time.Duration
			waiting    []*ticket
			overflowed bool
			pushed     uint64
		)
		leave := func(left *ticket) {
			if left.queued || left.older != nil || left.newer != nil {
				t.Fatal("a ticket that left is still linked")
			}
			waiting = slices.DeleteFunc(waiting, func(w *ticket) bool { return w == left })
			overflowed = overflowed && len(waiting) > 0
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				w, room := new(ticket), len(waiting) < q.capacity
				if q.push(w, now) != room {
					t.Fatalf("push with %d of %d waiting = %v", len(waiting), q.capacity, !room)
				}
				if room {
					waiting, pushed = append(waiting, w), pushed+1
					overflowed = overflowed || len(waiting) == q.capacity
				}
			},
			"serve": func(t *rapid.T) {
				if len(waiting) == 0 {
					t.Skip("nobody waits")
				}
				want := waiting[0]
				if overflowed {
					want = waiting[len(waiting)-1]
				}
				if got := q.next(); got != want {
					t.Fatalf("next is number %d of %d, with overflowed = %v", slices.Index(waiting, got), len(waiting), overflowed)
				}
				q.remove(want)
				leave(want)
			},
			"give up": func(t *rapid.T) {
				if len(waiting) == 0 {
					t.Skip("nobody waits")
				}
				w := waiting[rapid.IntRange(0, len(waiting)-1).Draw(t, "which")]
				q.remove(w)
				leave(w)
			},
			"let time pass": func(t *rapid.T) {
				now += time.Duration(rapid.IntRange(0, 40).Draw(t, "time"))
				for len(waiting) > 0 && now-waiting[0].since > q.maxWait {
					if q.popExpired(now) != waiting[0] {
						t.Fatal("the oldest call did not expire")
					}
					overflowed = true
					leave(waiting[0])
				}
				if q.popExpired(now) != nil {
					t.Fatal("a call expired early")
				}
			},
			"resize": func(t *rapid.T) { q.capacity = rapid.IntRange(1, 8).Draw(t, "capacity") },
			"": func(t *rapid.T) {
				var forward, backward []*ticket
				for w := q.oldest; w != nil; w = w.newer {
					forward = append(forward, w)
				}
				for w := q.newest; w != nil; w = w.older {
					backward = slices.Insert(backward, 0, w)
				}
				if !slices.Equal(forward, waiting) || !slices.Equal(backward, waiting) || q.length != len(waiting) || q.pushed != pushed {
					t.Fatalf("the queue is %+v, and should hold %v", q, waiting)
				}
			},
		})
	})
}
