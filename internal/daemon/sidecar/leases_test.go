package sidecar

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAbandonedLeasesGiveTheirSlotsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSidecar(t, 10)
		var abandoned []string
		for range 10 {
			abandoned = append(abandoned, s.lease(t, ""))
		}
		pass(29 * time.Second)
		s.post("/allow?lease=true").want(t, http.StatusTooManyRequests, `"reason":"overload"`)
		s.wantHeld(t, 10)

		pass(2 * time.Second)
		s.wantHeld(t, 0)
		for range 10 {
			s.lease(t, "")
		}
		s.post("/allow?lease=true").want(t, http.StatusTooManyRequests, `"reason":"overload"`)

		for _, lease := range append(abandoned, abandoned...) {
			s.report(lease, "failure").want(t, http.StatusNotFound, "expired")
		}
		s.wantHeld(t, 10)
		s.wantCalls(t, adaptive.Calls{Admitted: 20, Shed: 2, Ignored: 10})
		if got, want := s.status().Leases, (leaseStats{Limit: 10, Held: 10, Expired: 10, Overflowed: 2}); got != want {
			t.Errorf("leases are %+v, want %+v", got, want)
		}
	})
}

func TestEachLeaseLastsItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSidecar(t, 10)
		// The longest lease takes over the slot of one that would have expired at once.
		s.report(s.lease(t, "lease_ttl=1ms"), "success").want(t, http.StatusNoContent, "")
		longest := s.lease(t, "lease_ttl=1h")
		s.leases.expire(s.leases.entries[0])
		s.lease(t, "lease_ttl=2s")

		pass(2*time.Second - 1)
		s.wantHeld(t, 2)
		pass(1)
		s.wantHeld(t, 1)
		pass(MaxLeaseTTL - 3*time.Second)
		s.wantHeld(t, 1)
		s.report(longest, "success").want(t, http.StatusNoContent, "")
		s.wantCalls(t, adaptive.Calls{Admitted: 3, Succeeded: 2, Ignored: 1})
	})
}

func TestOnlyTheExactIDEndsALease(t *testing.T) {
	s := newSidecar(t, 10)
	lease := s.lease(t, "")
	if other := newSidecar(t, 10).lease(t, ""); other == lease {
		t.Errorf("two daemons both began with lease %s", lease)
	}
	wrong := []string{lease[1:], lease + "0", lease + "00", strings.Repeat("0", len(lease)), strings.Repeat("f", len(lease))}
	for i := range lease {
		for _, digit := range []string{"0", "1", "z"} {
			if changed := lease[:i] + digit + lease[i+1:]; changed != lease {
				wrong = append(wrong, changed)
			}
		}
	}
	for _, id := range wrong {
		s.report(id, "success").want(t, http.StatusNotFound, "unknown")
	}
	s.report(lease, "success").want(t, http.StatusNoContent, "")
}

func TestAtTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		s := newSidecar(t, 1)
		s.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		s.lease(t, "")
		for range 3 {
			s.post("/allow?lease=true").want(t, http.StatusTooManyRequests, `"retry_after_ms":1000}`)
		}
		s.post("/allow?lease=true&cost=-1").want(t, http.StatusBadRequest, "cost")
		s.post("/allow").want(t, http.StatusOK, "allow")
		s.wantCalls(t, adaptive.Calls{Admitted: 2, Shed: 3, Succeeded: 1})
		if strings.Count(log.String(), "--max-leases") != 1 {
			t.Errorf("want one warning, got:\n%s", &log)
		}
	})
}

func TestObserveAllowsPastTheBound(t *testing.T) {
	s := newSidecar(t, 1, adaptive.WithMode(adaptive.Observe))
	s.lease(t, "")
	s.report(s.lease(t, ""), "success").want(t, http.StatusNotFound, "unknown")
	s.wantHeld(t, 1)
	s.wantCalls(t, adaptive.Calls{Admitted: 2, Succeeded: 1})
}

func TestALeaseEndsOnceWhenReportsRaceItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, rounds = 8, 50
		s := newSidecar(t, callers, adaptive.WithMode(adaptive.Observe))
		var accepted atomic.Uint64
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range rounds {
					lease := s.lease(t, "lease_ttl=1ms")
					var reports sync.WaitGroup
					for range 2 {
						reports.Go(func() {
							if time.Sleep(time.Millisecond); s.report(lease, "success").status == http.StatusNoContent {
								accepted.Add(1)
							}
						})
					}
					reports.Wait()
				}
			})
		}
		all.Wait()
		pass(time.Second)
		s.wantHeld(t, 0)
		s.wantCalls(t, adaptive.Calls{Admitted: callers * rounds, Succeeded: accepted.Load(), Ignored: s.status().Leases.Expired})
	})
}
