package redisstore_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// midnight begins a window of every period up to a day.
var midnight = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// counter is a Table or a Store whose time the test sets.
type counter interface {
	keytable.Store
	setTime(now time.Time)
}

type localCounter struct {
	keytable.Store
	table *keytable.Table
	now   time.Time
}

func newLocalCounter() *localCounter { return &localCounter{table: must(keytable.New(1000))} }

func (l *localCounter) Take(_ context.Context, c []charge) bool { return l.table.TakeAt(l.now, c) }
func (l *localCounter) Peek(_ context.Context, c []charge) bool { return l.table.PeekAt(l.now, c) }
func (l *localCounter) Refund(c []charge)                       { l.table.Refund(c) }
func (l *localCounter) Adjust(c []charge)                       { l.table.AdjustAt(l.now, c) }
func (l *localCounter) setTime(now time.Time)                   { l.now = now }

type sharedCounter struct {
	*redisstore.Store
	server   *redistest.Server
	clockKey string
	elapsed  atomic.Int64
}

func newSharedCounter(t testing.TB, server *redistest.Server, prefix string, options ...redisstore.Option) *sharedCounter {
	s := &sharedCounter{server: server, clockKey: prefix + "clock"}
	s.setTime(midnight)
	s.Store = open(t, server.URL(), append(options, redisstore.WithPrefix(prefix), redisstore.WithScriptClock(s.clockKey),
		redisstore.WithNodeClock(func() time.Duration { return time.Duration(s.elapsed.Load()) }))...)
	return s
}

func (s *sharedCounter) setTime(now time.Time) {
	if s.Store != nil {
		// One round trip sends the refunds at the old time, and one shows the node the new.
		left(s.Store, on(daily(1), 0, 0))
		defer left(s.Store, on(daily(1), 0, 0))
	}
	s.setRedisTime(now)
	s.elapsed.Store(int64(now.Sub(midnight)))
}

func (s *sharedCounter) setRedisTime(now time.Time) {
	s.server.Do("HSET", s.clockKey, "seconds", strconv.FormatInt(now.Unix(), 10), "micros", strconv.Itoa(now.Nanosecond()/1000))
}

// step is a call at a time after midnight, and the answer to its first charge.
type step struct {
	at        time.Duration
	call      []charge
	peek      bool
	ok        bool
	remaining int
	// wait is the Reset of a call that passes, and otherwise its RetryAfter.
	wait time.Duration
	// refunds, if set, is the number from 1 of the step whose call is refunded first.
	refunds int
}

func passAt(at time.Duration, c charge, remaining int, reset time.Duration) step {
	return step{at: at, call: []charge{c}, ok: true, remaining: remaining, wait: reset}
}

func failAt(at time.Duration, c charge, remaining int, retryAfter time.Duration) step {
	return step{at: at, call: []charge{c}, remaining: remaining, wait: retryAfter}
}

func (s step) afterRefundOf(number int) step { s.refunds = number; return s }
func (s step) with(c charge) step            { s.call = append(s.call, c); return s }
func (s step) peeking() step                 { s.peek = true; return s }

func as(role keytable.Role, c charge) charge { c.Role = role; return c }
func behind(ahead int, c charge) charge      { c.Ahead = ahead; return c }

func onCalendar(limit, months int, period time.Duration, zone *time.Location) *keytable.Limit {
	return must(keytable.NewLimit(spec{
		Algorithm: ratelimit.FixedWindowAlgorithm, Limit: limit, Period: period, Calendar: ratelimit.Calendar{Months: months, Zone: zone},
	}))
}

func conformanceCases() map[string][]step {
	const s, minute, never, unknown, huge = time.Second, time.Minute, ratelimit.Never, ratelimit.Unknown, 1_000_000_000_000_000
	bucket, leak, window, slide, slots := token(2, s, 4), leaky(10, s, 3), fixed(3, minute), sliding(10, 10*s), atOnce(3)
	vast, vastSlide, slow := token(huge, 1000*s, huge), sliding(huge, 10*day), token(1, minute, 2)
	monthly, inNewYork := onCalendar(3, 1, ratelimit.MeanMonth, time.UTC), onCalendar(3, 0, day, must(time.LoadLocation("America/New_York")))
	const spring = 68*day + 5*time.Hour // 10 March, which has 23 hours there
	return map[string][]step{
		"a month is the calendar's": {
			passAt(day, on(monthly, 1, 3), 0, 30*day), failAt(31*day-s, on(monthly, 1, 1), 0, s), passAt(31*day-s, on(monthly, 1, 1), 2, s).afterRefundOf(1),
			passAt(31*day, on(monthly, 1, 3), 0, 28*day), passAt(59*day, on(monthly, 1, 1), 2, 31*day), passAt(400*day, on(monthly, 1, 1), 2, 24*day),
		},
		"a day ends at local midnight": {
			passAt(spring-s, on(inNewYork, 1, 3), 0, s), passAt(spring, on(inNewYork, 1, 3), 0, 23*time.Hour),
			failAt(spring+22*time.Hour, on(inNewYork, 1, 1), 0, time.Hour), passAt(spring+23*time.Hour, on(inNewYork, 1, 1), 2, day),
		},
		"what was spent survives a new zone or a month": {
			passAt(6*time.Hour, on(fixed(3, day), 1, 1), 2, 18*time.Hour), passAt(6*time.Hour, on(inNewYork, 1, 1), 1, 23*time.Hour),
			passAt(day, on(monthly, 1, 1), 0, 30*day), failAt(2*day, on(fixed(3, day), 1, 1), 0, day),
		},
		"a token bucket refills by fractions": {
			passAt(0, on(bucket, 1, 4), 0, 2*s), failAt(100*ms, on(bucket, 1, 1), 0, 400*ms), passAt(500*ms, on(bucket, 1, 1), 0, 2*s),
			passAt(500*ms, on(bucket, 2, 1), 3, 500*ms), failAt(day, on(bucket, 1, 5), 4, never),
		},
		"a leaky bucket spaces calls": {
			passAt(0, on(leak, 1, 3), 0, 300*ms), failAt(299*ms, on(leak, 1, 1), 0, ms), passAt(300*ms, on(leak, 1, 1), 0, 100*ms),
			failAt(s, on(leak, 1, 4), 1, never),
		},
		"a fixed window starts afresh on the minute": {
			passAt(50*s, on(window, 1, 2), 1, 10*s), failAt(59*s, on(window, 1, 2), 1, s), passAt(minute, on(window, 1, 3), 0, minute),
			failAt(minute, on(window, 1, 1), 0, minute).afterRefundOf(1), passAt(minute, on(window, 1, 1), 2, minute).afterRefundOf(3),
		},
		"a sliding window fades": {
			passAt(0, on(slide, 1, 10), 0, 11*s), failAt(10*s, on(slide, 1, 1), 0, 100*ms), passAt(10500*ms, on(slide, 1, 5), 0, 10500*ms),
			passAt(10500*ms, on(slide, 1, 1), 4, 10500*ms).afterRefundOf(1),
		},
		"slots come back when calls end": {
			passAt(0, on(slots, 1, 2), 1, unknown), failAt(0, on(slots, 1, 2), 1, unknown), failAt(0, on(slots, 1, 4), 1, never),
			passAt(0, on(slots, 1, 3), 0, unknown).afterRefundOf(1),
		},
		"a refused call is charged to nothing": {
			failAt(0, on(window, 1, 2), 1, 0).with(on(bucket, 2, 5)).with(on(slots, 3, 1)),
			passAt(0, on(window, 1, 3), 0, minute), passAt(0, on(slots, 3, 3), 0, unknown),
		},
		"an optional charge is made only if it has room": {
			passAt(0, on(bucket, 1, 1), 3, 500*ms).with(as(keytable.Optional, on(window, 2, 2))),
			passAt(0, on(bucket, 1, 1), 2, s).with(as(keytable.Optional, on(window, 2, 2))), passAt(0, on(window, 2, 1), 0, minute),
		},
		"a counted charge is made regardless": {
			passAt(0, on(bucket, 1, 1), 3, 500*ms).with(as(keytable.Counted, on(window, 2, 9))), failAt(0, on(fixed(10, minute), 2, 2), 1, minute),
		},
		"a call overtakes nobody": {failAt(0, behind(5, on(bucket, 1, 1)), 0, s), passAt(0, on(bucket, 1, 4), 0, 2*s)},
		"a peek changes nothing": {
			passAt(0, on(bucket, 1, 4), 0, 0).peeking(), passAt(0, on(bucket, 1, 4), 0, 2*s), failAt(0, on(bucket, 1, 1), 0, 500*ms).peeking(),
		},
		"a limit of zero blocks and forgets nothing": {
			passAt(0, on(window, 1, 2), 1, minute), failAt(0, on(fixed(0, s), 1, 1), 0, never), passAt(0, on(window, 1, 1), 0, minute),
		},
		"a negative cost is refused": {failAt(0, on(window, 1, -1), 0, never), passAt(0, on(window, 1, 3), 0, minute)},
		"what was spent survives a new limit, period and algorithm": {
			passAt(0, on(window, 1, 3), 0, minute), passAt(0, on(fixed(5, minute), 1, 1), 1, minute), passAt(0, on(fixed(9, day), 1, 1), 4, day),
			passAt(0, on(slide, 1, 1), 4, 11*s), passAt(0, on(token(1, s, 8), 1, 1), 1, 7*s),
		},
		"a key stays with a fast bucket until a slow one has room": {
			passAt(0, on(bucket, 1, 4), 0, 2*s), failAt(0, on(slow, 1, 1), 0, 1500*ms), passAt(1500*ms, on(slow, 1, 1), 0, 2*minute),
		},
		"the largest limits are exact": {
			passAt(0, on(vast, 1, huge), 0, 1000*s), passAt(333*s+ms, on(vast, 1, 333_001_000_000_000), 0, 1000*s), failAt(333*s+ms, on(vast, 1, 1), 0, 1),
			passAt(day, on(vastSlide, 2, huge-1), 1, 11*day), passAt(11*day+8*time.Hour, on(vastSlide, 2, 1), 333_333_333_333_333, 10*day+16*time.Hour),
		},
		"a clock that goes back gives nothing twice": {
			passAt(minute, on(bucket, 1, 4), 0, 2*s), failAt(30*s, on(bucket, 1, 1), 0, 30500*ms), failAt(minute, on(bucket, 1, 1), 0, 500*ms),
		},
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	t.Run("Table", func(t *testing.T) { conform(t, func(*testing.T) counter { return newLocalCounter() }) })
	t.Run("Store", func(t *testing.T) {
		server, number := redistest.Start(t), 0
		conform(t, func(t *testing.T) counter {
			number++
			return newSharedCounter(t, server, fmt.Sprint(number, ":"))
		})
	})
}

func conform(t *testing.T, newCounter func(*testing.T) counter) {
	for name, steps := range conformanceCases() {
		t.Run(name, func(t *testing.T) {
			c := newCounter(t)
			for i, s := range steps {
				if c.setTime(midnight.Add(s.at)); s.refunds > 0 {
					c.Refund(steps[s.refunds-1].call)
				}
				ok, first := decide(c, s.peek, s.call), &s.call[0]
				wait := first.Result.RetryAfter
				if ok {
					wait = first.Reset
				}
				if ok != s.ok || first.Made != (ok && !s.peek) || first.Result.Remaining != s.remaining || wait != s.wait {
					t.Errorf("step %d: ok %t, made %t, remaining %d, wait %v; want ok %t, remaining %d, wait %v",
						i+1, ok, first.Made, first.Result.Remaining, wait, s.ok, s.remaining, s.wait)
				}
			}
		})
	}
}

func decide(s keytable.Store, peek bool, call []charge) bool {
	if peek {
		return s.Peek(context.Background(), call)
	}
	return s.Take(context.Background(), call)
}

func drawLimit(t *rapid.T) *keytable.Limit {
	algorithm := ratelimit.Algorithm(rapid.IntRange(1, 4).Draw(t, "algorithm"))
	limit := rapid.SampledFrom([]int{1, 3, 7, 10, 100, 0, 86400, 999_999_937, 1e15}).Draw(t, "limit")
	periods := []time.Duration{time.Second, ms, 7 * time.Second, time.Minute, 1500 * ms, day, 3660 * day}
	if algorithm.IsBucket() && limit > 1e6 {
		// A local bucket holds only a rate that a float64 can tell from its neighbours.
		periods = periods[:2]
	}
	if algorithm == ratelimit.LeakyBucketAlgorithm {
		limit = min(limit, 86400) // far from one turn a nanosecond, where rounding shows
	}
	burst := 0
	if algorithm.IsBucket() && limit > 0 {
		burst = rapid.SampledFrom([]int{limit, 1, 5, 20}).Draw(t, "burst")
	}
	return limitOf(algorithm, limit, rapid.SampledFrom(periods).Draw(t, "period"), burst)
}

func TestAStoreAnswersAsATableDoes(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// A repeated refusal knows only its own charge, so calls with several are compared without those.
	for name, mostCharges := range map[string]int{"one charge": 1, "several charges": 3} {
		t.Run(name, func(t *testing.T) {
			var options []redisstore.Option
			if mostCharges > 1 {
				options = append(options, redisstore.WithRefusalLife(0))
			}
			shared, counter, now := newSharedCounter(t, server, name, options...), uint64(0), midnight
			rapid.Check(t, func(t *rapid.T) {
				counter++
				local := newLocalCounter()
				limits := rapid.SliceOfN(rapid.Custom(drawLimit), 1, 3).Draw(t, "quotas")
				var made [][2][]charge
				var lastLimit [3]*keytable.Limit
				for range 30 {
					period := rapid.SampledFrom(limits).Draw(t, "pace").Spec().Period
					if pause := min(period, 2*day) * time.Duration(rapid.IntRange(-40, 40).Draw(t, "pause")) / 37; pause > 0 {
						now = now.Add(pause.Truncate(time.Microsecond))
						shared.setTime(now)
					}
					local.setTime(now)
					if len(made) > 0 && rapid.IntRange(0, 4).Draw(t, "refund") == 0 {
						pair := rapid.SampledFrom(made).Draw(t, "refunded")
						local.Refund(pair[0])
						shared.Refund(pair[1])
					}
					if rapid.IntRange(0, 4).Draw(t, "adjust") == 0 && len(limits) == 1 {
						change := []charge{on(limits[0], rapid.IntRange(0, 1).Draw(t, "key"), rapid.SampledFrom([]int{-1000, -2, 1, 12}).Draw(t, "by"))}
						change[0].ID.Counter, change[0].Group = counter, counter
						local.Adjust(change)
						shared.Adjust(change)
					}
					want, peek := drawCall(t, limits, counter, mostCharges), rapid.IntRange(0, 5).Draw(t, "peek") == 0
					got := slices.Clone(want)
					if wantOK, gotOK := decide(local, peek, want), decide(shared, peek, got); gotOK != wantOK {
						t.Fatalf("under %+v\n got %+v\nwant %+v", want[0].Limit.Spec(), got, want)
					}
					for i := range want {
						if !sameAnswer(&got[i], &want[i], limits) {
							t.Fatalf("under %+v\n got %+v\nwant %+v", want[i].Limit.Spec(), got[i], want[i])
						}
						// Which sub-window a charge from before a move goes back to depends on when the key was last looked at.
						q, key := want[i].Limit, want[i].ID.KeyHash[0]
						if !peek && q.Spec().Algorithm == ratelimit.SlidingWindowAlgorithm {
							made = slices.DeleteFunc(made, func(pair [2][]charge) bool {
								return lastLimit[key] != q && slices.ContainsFunc(pair[0], func(c charge) bool { return c.ID == want[i].ID })
							})
						}
						if !peek && q.Spec().Limit > 0 {
							lastLimit[key] = q
						}
					}
					made = append(made, [2][]charge{want, got})
				}
			})
			neverFellBack(t, shared.Store)
		})
	}
}

func drawCall(t *rapid.T, limits []*keytable.Limit, counter uint64, mostCharges int) (call []charge) {
	const slotsKey = 2
	for _, key := range rapid.SliceOfNDistinct(rapid.IntRange(0, slotsKey), 1, mostCharges, rapid.ID).Draw(t, "keys") {
		q := rapid.SampledFrom(limits).Draw(t, "quota")
		if key == slotsKey {
			q = atOnce(rapid.IntRange(0, 6).Draw(t, "slots"))
		}
		limit := q.Spec().Limit
		c := on(q, key, rapid.SampledFrom([]int{1, 1, 2, 0, 5, limit / 3, limit}).Draw(t, "cost"))
		c.ID.Counter, c.Group, c.Ahead = counter, counter, rapid.SampledFrom([]int{0, 0, 0, 0, 3}).Draw(t, "ahead")
		c.Role = rapid.SampledFrom([]keytable.Role{keytable.Enforced, keytable.Enforced, keytable.Optional, keytable.Counted}).Draw(t, "role")
		if c.Role == keytable.Counted && (!q.Spec().Algorithm.IsWindow() || c.Cost > 1e9) {
			c.Role = keytable.Enforced
		}
		if c.Cost > 0 && key != slotsKey {
			c.Margin = rapid.SampledFrom([]int{0, 0, 0, 4}).Draw(t, "margin")
			c.Cost += c.Margin
		}
		call = append(call, c)
	}
	return call
}

// sameAnswer is exact, unless a key may have moved between buckets. That rounds a
// fraction of a token up: a Table by a billionth, a Store by 1/period in microseconds.
func sameAnswer(got, want *charge, limits []*keytable.Limit) bool {
	var buckets int
	shortest, longest := ratelimit.Never, time.Duration(0)
	for _, q := range limits {
		if s := q.Spec(); s.Algorithm.IsBucket() {
			buckets, shortest, longest = buckets+1, min(shortest, s.Period), max(longest, s.Period)
		}
	}
	near := func(a, b time.Duration) bool {
		return a == b || buckets > 1 && (a-b).Abs() <= 4*(time.Microsecond*(longest/shortest+1)+longest/1e9)
	}
	return got.Made == want.Made && got.Result.Err() == want.Result.Err() && //nolint:errorlint // both are bare sentinels
		near(got.Result.RetryAfter, want.Result.RetryAfter) &&
		(got.Role == keytable.Counted || got.Result.Remaining == want.Result.Remaining) &&
		(!want.Made && want.Result.OK || near(got.Reset, want.Reset))
}
