package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/limiters"
)

const (
	million  = 1_000_000
	keyBytes = 16
	// plenty is a burst that no benchmark uses up. It refills so slowly that no key becomes full and is dropped.
	plenty = 1_000_000_000
)

// keyList holds its keys end to end in random order. Like those of requests
// that have just been read, they cost no cache miss of their own.
type keyList string

func newKeyList(count int) keyList {
	text := make([]byte, 0, count*keyBytes)
	for _, n := range rand.Perm(count) {
		text = fmt.Appendf(text, "user-%011d", n)
	}
	return keyList(text)
}

func (k keyList) at(i int) string {
	start := i * keyBytes % len(k)
	return string(k[start : start+keyBytes])
}

// runKeys shows a limiter every key once, and then times it on them in another
// order. That is done once, however often the benchmark is rerun.
func runKeys(b *testing.B, name string, count int, build func() (allow func(key string) bool)) {
	var (
		allow  func(key string) bool
		later  keyList
		perKey float64
	)
	b.Run(name, func(b *testing.B) {
		if allow == nil {
			first := newKeyList(count)
			later = newKeyList(count)
			before := heapBytes()
			allow = build()
			for i := range count {
				// A copy, because a limiter that keeps the key must pay for it.
				allow(strings.Clone(first.at(i)))
			}
			perKey = float64(heapBytes()-before) / float64(count)
			runtime.KeepAlive(first)
		}
		measureEach(b, func() func(int) bool {
			start := rand.IntN(count)
			return func(i int) bool { return allow(later.at(start + i)) }
		})
		if count >= million {
			b.ReportMetric(perKey, "B/key")
		}
	})
}

func heapBytes() int64 {
	var stats runtime.MemStats
	// The second collection empties the pools of the limiter before.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func perKeyRule(algorithm adaptive.Algorithm) adaptive.Rule {
	rule := adaptive.Rule{Name: "per-key", Per: []string{"key"}, Algorithm: algorithm, Limit: adaptive.Per(plenty, 24*time.Hour)}
	switch algorithm {
	case adaptive.TokenBucket:
		rule.Limit, rule.Burst = adaptive.Per(1, time.Hour), plenty
	case adaptive.LeakyBucket:
		rule.Limit = adaptive.Per(1e12, time.Second)
	case adaptive.Concurrency:
		rule.Limit = adaptive.AtOnce(plenty)
	}
	return rule
}

func admitByKey(b *testing.B, rule adaptive.Rule, maxKeys int) func(key string) bool {
	l := newLimiter(b, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}}), adaptive.WithMaxKeys(maxKeys))
	return func(key string) bool {
		return admit(l, adaptive.Request{Resource: "/search", Key: key}, adaptive.Success) == nil
	}
}

func BenchmarkMillionKeys(b *testing.B) {
	runKeys(b, "adaptived, limiters.Keyed", million, func() func(string) bool {
		spec := limiters.Spec{Algorithm: limiters.TokenBucketAlgorithm, Limit: 1, Period: time.Hour, Burst: plenty}
		return must(limiters.NewKeyed(spec, million)).Allow
	})
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.SlidingWindow} {
		runKeys(b, "adaptived, Admit and Done, "+algorithm.String(), million, func() func(string) bool {
			return admitByKey(b, perKeyRule(algorithm), million)
		})
	}
	runKeys(b, "sethvargo/go-limiter", million, func() func(string) bool {
		store := must(memorystore.New(&memorystore.Config{Tokens: plenty, Interval: time.Hour}))
		b.Cleanup(func() { _ = store.Close(context.Background()) })
		return func(key string) bool {
			_, _, _, ok, err := store.Take(context.Background(), key)
			return ok && err == nil
		}
	})
}

// BenchmarkKeyFlood makes nine calls in ten newcomers to a full table.
func BenchmarkKeyFlood(b *testing.B) {
	runKeys(b, "adaptived", million/2, func() func(string) bool { return admitByKey(b, perKeyRule(adaptive.TokenBucket), million/20) })
}

// BenchmarkPlans gives a million keys a plan: in each call, or from the policy's list.
func BenchmarkPlans(b *testing.B) {
	rule := perKeyRule(adaptive.SlidingWindow)
	rule.Overrides = []adaptive.Override{{Match: adaptive.Match{Labels: map[string][]string{"plan": {"pro"}}}, Limit: adaptive.Per(2*plenty, 24*time.Hour)}}
	admitWith := func(keys *adaptive.Keys, labels ...adaptive.Label) func(string) bool {
		l := newLimiter(b, adaptive.WithPolicy(adaptive.Policy{Keys: keys, Rules: []adaptive.Rule{rule}}), adaptive.WithMaxKeys(million))
		return func(key string) bool {
			return admit(l, adaptive.Request{Resource: "/search", Key: key, Labels: labels}, adaptive.Success) == nil
		}
	}
	runKeys(b, "adaptived, plan given", million, func() func(string) bool { return admitWith(nil, adaptive.Label{Name: "plan", Value: "pro"}) })
	runKeys(b, "adaptived, plan looked up", million, func() func(string) bool {
		keys, issued := adaptive.NewKeys([]string{"plan"}, false), newKeyList(million)
		for i := range million {
			if err := keys.Add(issued.at(i), "pro"); err != nil {
				b.Fatal(err)
			}
		}
		return admitWith(keys)
	})
}
