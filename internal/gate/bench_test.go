package gate

import (
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/law"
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

// BenchmarkCall compares a call that is timed with one that is not. The first
// includes the law's work on it, at the ticks of 50,000 calls a second.
func BenchmarkCall(b *testing.B) {
	for name, callsPerTick := range map[string]int{"timed": 500, "untimed": 1 << 30} {
		b.Run(name, func(b *testing.B) {
			start := time.Now()
			g := New(Config{
				Law:    law.DefaultConfig(),
				Forget: DefaultForget,
				Clock:  func() time.Duration { return time.Since(start) },
				Wake:   func() {},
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
