package breaker_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

func BenchmarkCall(b *testing.B) {
	names := make([]string, 1<<20)
	for i := range names {
		names[i] = "/user/" + strconv.Itoa(i)
	}
	for _, bc := range []struct {
		name      string
		noTick    bool
		failEvery int
		resources []string // a power of two of them
	}{
		{name: "healthy", resources: []string{"/search"}},
		{name: "1%-failing", resources: []string{"/search"}, failEvery: 100},
		{name: "refused", resources: []string{"/dead"}},
		{name: "million-names", resources: names},
		{name: "no-tick", resources: []string{"/search"}, noTick: true},
	} {
		b.Run(bc.name, func(b *testing.B) {
			s, err := breaker.NewSet(breaker.Settings{OpenFor: time.Hour})
			if err != nil {
				b.Fatal(err)
			}
			if !bc.noTick {
				s.Tick()
			}
			for range 20 {
				p, _, _ := s.Allow("/dead", "user-42")
				p.Done(breaker.Failure)
			}
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i, streak := 0, 0; pb.Next(); i++ {
					outcome := breaker.Success
					if streak++; streak == bc.failEvery {
						outcome, streak = breaker.Failure, 0
					}
					p, _, _ := s.Allow(bc.resources[i&(len(bc.resources)-1)], "user-42")
					p.Done(outcome)
				}
			})
		})
	}
}
