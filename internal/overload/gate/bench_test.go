package gate

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

// BenchmarkRefusal is what a key that floods a full queue costs.
func BenchmarkRefusal(b *testing.B) {
	r, flood := newRig(b), Call{Key: "203.0.113.7"}
	r.limit(1000, 1)
	r.fill(flood)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			r.Enter(flood)
		}
	})
}

// BenchmarkCall includes the timing of calls and the law's work on them, at the
// ticks of three rates. At the lowest, every call is timed.
func BenchmarkCall(b *testing.B) {
	for name, callsPerTick := range map[string]int{"5,000 a second": 50, "50,000 a second": 500, "back to back": 1 << 30} {
		b.Run(name, func(b *testing.B) {
			start := time.Now()
			g := New(Config{
				Law:          law.DefaultConfig(),
				LeaseTimeout: DefaultLeaseTimeout,
				Clock:        func() time.Duration { return time.Since(start) },
				Wake:         func() {},
			})
			for calls := 1; b.Loop(); calls++ {
				pass, verdict := g.Enter(Call{})
				if verdict != Admitted {
					b.Fatal("a call was not admitted")
				}
				if pass.Done(Success); calls%callsPerTick == 0 {
					g.Tick(nil)
				}
			}
		})
	}
}
