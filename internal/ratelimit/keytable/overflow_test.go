package keytable_test

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/limiters"
)

// fullTable returns a Table whose one key has a call in flight, and a limit of two slots.
func fullTable(tb testing.TB) (*keytable.Table, *keytable.Limit) {
	tb.Helper()
	table, err := keytable.New(1)
	if err != nil {
		tb.Fatal(err)
	}
	l, err := keytable.NewLimit(limiters.Spec{Algorithm: limiters.ConcurrencyAlgorithm, Limit: 2})
	if err != nil {
		tb.Fatal(err)
	}
	if !table.Take([]keytable.Charge{{Limit: l, ID: keytable.ID{KeyHash: [2]uint64{0, 1}}, Cost: 1}}) {
		tb.Fatal("the first key was refused")
	}
	return table, l
}

func TestOneCallsChargesAddUpInAnOverflowAccount(t *testing.T) {
	table, l := fullTable(t)
	charges := make([]keytable.Charge, 3)
	for i := range charges {
		charges[i] = keytable.Charge{Limit: l, ID: keytable.ID{KeyHash: [2]uint64{uint64(i + 1), 1}}, Cost: 1}
	}
	if table.Take(charges) {
		t.Fatal("three newcomers passed a limit of two")
	}
	allocations := testing.AllocsPerRun(10, func() {
		if !table.Take(charges[1:]) {
			t.Fatal("two newcomers were refused")
		}
		table.Refund(charges[1:])
	})
	if allocations != 0 {
		t.Errorf("a call that overflows allocates %v times", allocations)
	}
}

func TestAKeyWithTwoQuotasIsLimitedWhenOnlyOneFits(t *testing.T) {
	for _, second := range []keytable.Role{keytable.Enforced, keytable.Counted} {
		table, now := must(keytable.New(2)), midnight
		hourly, daily := must(keytable.NewLimit(windowSpec(5, time.Hour))), must(keytable.NewLimit(windowSpec(100, day)))
		equal(t, "the first key's passes", count(50, func() bool { return table.TakeAt(now, []keytable.Charge{chargeFor(hourly, 1, 1)}) }), 5)
		charges := []keytable.Charge{chargeFor(hourly, 1, 2), chargeFor(daily, 2, 2)}
		charges[1].Role = second
		equal(t, "a newcomer's passes", count(50, func() bool { return table.TakeAt(now, charges) }), 5)
	}
}

func TestReleaseFreesASlotInTheOverflowAccount(t *testing.T) {
	k := must(limiters.NewKeyed(limiters.Spec{Algorithm: limiters.ConcurrencyAlgorithm, Limit: 1}, 1))
	k.Allow("held")
	for range 3 {
		equal(t, "a newcomer passes", k.Allow("new"), true)
		equal(t, "another passes", k.Allow("newer"), false)
		k.Release("new", 1)
	}
}

func BenchmarkManyChargesOverflow(b *testing.B) {
	table, l := fullTable(b)
	charges := make([]keytable.Charge, 10_000)
	for i := range charges {
		charges[i] = keytable.Charge{Limit: l, ID: keytable.ID{Counter: uint64(i + 1), KeyHash: [2]uint64{1, 1}}, Cost: 1}
	}
	for b.Loop() {
		if !table.TakeAt(time.Now(), charges) {
			b.Fatal("refused")
		}
		table.Refund(charges)
	}
}

func TestACallNeverDropsItsOwnKeyToMakeRoom(t *testing.T) {
	for maxKeys := 1; maxKeys <= 40; maxKeys++ {
		table, now := must(keytable.New(maxKeys)), midnight
		daily, hourly := must(keytable.NewLimit(windowSpec(100, day))), must(keytable.NewLimit(windowSpec(2, time.Hour)))
		// The daily count is the least spent, and every other call needs a new key beside it.
		passed := 0
		for i := range 600 {
			charges := []keytable.Charge{chargeFor(daily, 1, 1), chargeFor(hourly, 2, 1)}
			charges[1].ID.KeyHash[0] = uint64(i)
			if table.TakeAt(now, charges[:1+i%2]) {
				passed++
			}
		}
		equal(t, "passes", passed, 100)
	}
}
