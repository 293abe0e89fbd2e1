package bench

import (
	"testing"

	"github.com/juju/ratelimit"
	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/limiters"
)

func BenchmarkTokenBucketAdmits(b *testing.B) { compareBuckets(b, 1e9, 1e9, true) }

func BenchmarkTokenBucketRefuses(b *testing.B) { compareBuckets(b, 0.001, 1, false) }

// compareBuckets takes one token from each bucket, then times calls that must all answer want.
func compareBuckets(b *testing.B, perSecond float64, burst int, want bool) {
	b.Run("adaptived", func(b *testing.B) {
		bucket := must(limiters.NewTokenBucket(perSecond, burst))
		bucket.Allow()
		measure(b, func(int) bool { return bucket.Allow() == want })
	})
	b.Run("x/time/rate", func(b *testing.B) {
		bucket := rate.NewLimiter(rate.Limit(perSecond), burst)
		bucket.Allow()
		measure(b, func(int) bool { return bucket.Allow() == want })
	})
	b.Run("juju/ratelimit", func(b *testing.B) {
		bucket := ratelimit.NewBucketWithRate(perSecond, int64(burst))
		bucket.TakeAvailable(1)
		measure(b, func(int) bool { return (bucket.TakeAvailable(1) == 1) == want })
	})
}
