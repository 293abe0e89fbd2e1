package probe

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneAddressIsHeldToAProbesPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, passed := NewPacer(), 0
		for range 10_000 {
			if time.Sleep(time.Millisecond); p.Allow("flood") {
				passed++
			}
		}
		if passed < 265 || passed > 270 {
			t.Errorf("%d passed in 10 s, want a burst of 20 and 25 a second", passed)
		}
		for i := range 20 {
			if !p.Allow("balancer") {
				t.Errorf("another address lost check %d", i)
			}
		}
	})
}

func TestAFloodFromManyAddressesIsBoundedAndSparesTheBalancer(t *testing.T) {
	for _, addresses := range []int{100, 1000, 1_000_000} {
		synctest.Test(t, func(t *testing.T) {
			p, passed := NewPacer(), 0
			for i := range 100_000 {
				if i%2000 == 0 && !p.Allow("balancer") {
					t.Fatalf("among %d addresses, the balancer lost its check at call %d", addresses, i)
				}
				if time.Sleep(100 * time.Microsecond); p.Allow(strconv.Itoa(i % addresses)) {
					passed++
				}
			}
			if passed > 10_000 || len(p.addresses) > 1000 {
				t.Errorf("of %d addresses, %d calls passed in 10 s, and %d are remembered", addresses, passed, len(p.addresses))
			}
			time.Sleep(reservedFor + time.Minute)
			if !p.Allow("newcomer") || len(p.addresses) != 1 || p.reserved != 1 {
				t.Errorf("after the flood %d addresses are remembered, and %d have a reserve", len(p.addresses), p.reserved)
			}
		})
	}
}
