package circuit

import (
	"testing"
	"testing/synctest"
	"time"
	"unsafe"
)

func newCircuits(t testing.TB, n int) []*Circuit {
	config, err := NewConfig(Settings{})
	if err != nil {
		t.Fatal(err)
	}
	circuits := make([]*Circuit, n)
	for i := range circuits {
		circuits[i] = New(config, func() string { return "/route" })
		circuits[i].Tick()
	}
	return circuits
}

func TestCircuitsAndPermitsAreSmall(t *testing.T) {
	if c, p := unsafe.Sizeof(Circuit{}), unsafe.Sizeof(Permit{}); c > 256 || p > 32 {
		t.Errorf("a Circuit takes %d bytes and a Permit %d", c, p)
	}
}

func TestSamplingLastsAcrossTicksAndEndsWithTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCircuits(t, 1)[0]
		for range 10 {
			time.Sleep(time.Second)
			for range 10_000 {
				p, _, _ := c.Allow("user")
				p.Done(Success)
			}
			c.Tick()
		}
		if mask := c.sampleMask.Load(); mask != 255 || !c.skipKeys.Load() {
			t.Errorf("at 10,000 calls a second, 1 in %d is counted", mask+1)
		}
		time.Sleep(time.Second)
		if c.Tick(); c.sampleMask.Load() != 0 || c.skipKeys.Load() {
			t.Error("an idle circuit still samples")
		}
	})
}

func BenchmarkHealthyCall(b *testing.B) {
	for name, n := range map[string]int{"1": 1, "1024": 1024} {
		b.Run(name, func(b *testing.B) {
			circuits := newCircuits(b, n)
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					p, _, _ := circuits[i&(n-1)].Allow("user-42")
					p.Done(Success)
				}
			})
		})
	}
}
