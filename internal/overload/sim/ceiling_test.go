package sim_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/adaptived/adaptived/internal/overload/law"
)

func TestACeilingUnderTheTrafficBindsOnlyDuringASurge(t *testing.T) {
	t.Parallel()
	const ceiling, steady, surge = 300, 500, 3000
	for seed := range uint64(5) {
		r, random, config := newRig(), rand.New(rand.NewPCG(seed, 1)), law.DefaultConfig()
		config.MaxQPS = ceiling
		r.SetLaw(config)
		r.serve = r.poolOf(20, forever, logNormal(random, 20*ms, 0.5))
		r.run(10*time.Second, poisson(random, steady))
		r.run(time.Second, poisson(random, surge))
		r.run(time.Second, poisson(random, surge))
		if most := 2 * ceiling; r.succeeded > most {
			t.Errorf("seed %d: %d calls passed in the second second of the surge, want at most %d", seed, r.succeeded, most)
		}
		r.run(3*time.Second, poisson(random, steady))
		if r.run(time.Minute, poisson(random, steady)); r.shed > 0 || r.limit() > 0 {
			t.Errorf("seed %d: after the surge, %d calls were shed and the limit is %d", seed, r.shed, r.limit())
		}
	}
}
