package keytable_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// FuzzLoad checks that a chunk which passed its checksum by chance stops nothing.
func FuzzLoad(f *testing.F) {
	var charges []keytable.Charge
	for algorithm := ratelimit.TokenBucketAlgorithm; algorithm <= ratelimit.SlidingWindowAlgorithm; algorithm++ {
		limit, _ := keytable.NewLimit(ratelimit.Spec{Algorithm: algorithm, Limit: 5000, Period: time.Hour, Burst: 5000})
		charges = append(charges, keytable.Charge{Limit: limit, ID: keytable.ID{Counter: uint64(algorithm), KeyHash: [2]uint64{1, 1}}, Cost: 2000})
	}
	saved, _ := keytable.New(10)
	saved.Take(charges)
	_ = saved.Save(true, func(chunk []byte) error {
		f.Add(bytes.Clone(chunk))
		return nil
	})
	f.Fuzz(func(t *testing.T, chunk []byte) {
		table, _ := keytable.New(10)
		_ = table.Load(chunk)
		table.Take(charges)
		table.Sweep(1)
		again, _ := keytable.New(10)
		if err := table.Save(true, again.Load); err != nil {
			t.Errorf("what the table then saves cannot be loaded: %v", err)
		}
	})
}
