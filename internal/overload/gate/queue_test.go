package gate

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := queue{capacity: 4, maxWait: 50, drain: drain{standing: true}}
		var (
			now        time.Duration
			waiting    []*callState
			overflowed [ranks]bool
			pushed     int
		)
		of := func(r rank) []*callState {
			return slices.DeleteFunc(slices.Clone(waiting), func(w *callState) bool { return w.rank != r })
		}
		byRank := func(a, b *callState) int { return cmp.Compare(a.rank, b.rank) }
		leave := func(left *callState) {
			if q.remove(left); left.queued || left.older != nil || left.newer != nil {
				t.Fatal("a call that left is still linked")
			}
			waiting = slices.DeleteFunc(waiting, func(w *callState) bool { return w == left })
			overflowed[left.rank] = overflowed[left.rank] && len(of(left.rank)) > 0
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				w := &callState{admission: admission{rank: rapid.SampledFrom([]rank{0, 4, ranks - 1}).Draw(t, "rank")}}
				var least *callState
				if len(waiting) >= q.capacity {
					least = slices.MinFunc(waiting, byRank)
				}
				room := least == nil || w.rank > least.rank
				if w.rank >= q.cutoff() != room {
					t.Fatalf("the cutoff is %d with %d of %d waiting", q.cutoff(), len(waiting), q.capacity)
				}
				if !room {
					return
				}
				if q.push(w, now) != least {
					t.Fatal("the call displaced is not the oldest of the lowest rank in a full queue")
				}
				if waiting, pushed = append(waiting, w), pushed+1; len(waiting) >= q.capacity {
					overflowed[slices.MinFunc(waiting, byRank).rank] = true
				}
				if least != nil {
					leave(least)
				}
			},
			"serve": func(t *rapid.T) {
				if len(waiting) == 0 {
					t.Skip("nobody waits")
				}
				want := slices.MaxFunc(waiting, byRank)
				if line := of(want.rank); overflowed[want.rank] {
					want = line[len(line)-1]
				}
				if got := q.next(now); got != want {
					t.Fatalf("next is number %d of %d, with overflowed = %v", slices.Index(waiting, got), len(waiting), overflowed)
				}
				leave(want)
			},
			"give up": func(t *rapid.T) {
				if len(waiting) == 0 {
					t.Skip("nobody waits")
				}
				leave(waiting[rapid.IntRange(0, len(waiting)-1).Draw(t, "which")])
			},
			"let time pass": func(t *rapid.T) {
				now += time.Duration(rapid.IntRange(0, 40).Draw(t, "time"))
				for w := q.late(now, ranks); w != nil; w = q.late(now, ranks) {
					if now-w.since <= q.maxWait {
						t.Fatal("a call expired early")
					}
					overflowed[w.rank] = true
					leave(w)
				}
				if len(waiting) > 0 && now-waiting[0].since > q.maxWait {
					t.Fatal("the oldest call did not expire")
				}
			},
			"resize": func(t *rapid.T) { q.capacity = rapid.IntRange(1, 8).Draw(t, "capacity") },
			"": func(t *rapid.T) {
				for r, l := range q.byRank {
					var forward, backward []*callState
					for w := l.oldest; w != nil; w = w.newer {
						forward = append(forward, w)
					}
					for w := l.newest; w != nil; w = w.older {
						backward = slices.Insert(backward, 0, w)
					}
					if want := of(rank(r)); !slices.Equal(forward, want) || !slices.Equal(backward, want) || q.length != len(waiting) || q.pushed != pushed {
						t.Fatalf("the queue is %+v, and should hold %v", q, waiting)
					}
				}
			},
		})
	})
}
