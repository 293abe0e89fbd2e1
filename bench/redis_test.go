package bench

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// redisLoad is a load on a quota of so many calls an hour for each key.
type redisLoad struct {
	name                        string
	nodes, callers, keys, limit int
	passes                      bool
}

// BenchmarkRedis gives each load to redis_rate and then to a whole Limiter with
// one shared rule, on the same server. Like redis_rate's, a token bucket keeps
// one level for a key; a sliding window is the default algorithm.
func BenchmarkRedis(b *testing.B) {
	server := redistest.Start(b)
	for _, load := range []redisLoad{
		{"100000-keys", 1, 256, 100_000, 3600, true},
		{"hot-key", 1, 256, 1, 100_000_000, true},
		{"over-limit", 1, 256, 1, 1, false},
		{"one-caller", 1, 1, 100_000, 3600, true},
		// No two calls share a run of the script, as in a large Cluster.
		{"64-nodes", 64, 64, 100_000, 3600, true},
	} {
		b.Run(load.name+"/redis_rate", func(b *testing.B) {
			client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: load.callers})
			defer client.Close()
			limiter, limit := redis_rate.NewLimiter(client), redis_rate.PerHour(load.limit)
			load.measure(b, server, func(ctx context.Context, _ int, key string) bool {
				return must(limiter.Allow(ctx, key, limit)).Allowed > 0
			})
		})
		for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.SlidingWindow} {
			b.Run(load.name+"/"+algorithm.String(), func(b *testing.B) {
				nodes := make([]*adaptive.Limiter, load.nodes)
				for i := range nodes {
					nodes[i] = load.node(b, server, algorithm)
				}
				load.measure(b, server, func(ctx context.Context, caller int, key string) bool {
					_, err := nodes[caller%len(nodes)].Allow(ctx, adaptive.Request{Key: key})
					return err == nil
				})
				for _, node := range nodes {
					if alone := node.Status().Store.DecidedAlone; alone > 0 {
						b.Fatalf("%d calls were decided without Redis", alone)
					}
				}
			})
		}
	}
}

func (l redisLoad) node(b *testing.B, server *redistest.Server, algorithm adaptive.Algorithm) *adaptive.Limiter {
	// With a long timeout, a pause of the machine cannot flatter the figure.
	store := must(redisstore.Open(server.URL(), redisstore.WithTimeout(10*time.Second)))
	b.Cleanup(store.Close)
	rule := adaptive.Rule{Name: "per-key", Per: []string{"key"}, Algorithm: algorithm, Limit: adaptive.Per(float64(l.limit), time.Hour), Shared: true}
	limiter := must(adaptive.New(adaptive.WithStore(store), adaptive.WithMinQPS(1e9), adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}})))
	b.Cleanup(func() { limiter.Close() })
	return limiter
}

func (l redisLoad) measure(b *testing.B, server *redistest.Server, allow func(ctx context.Context, caller int, key string) bool) {
	keys := make([]string, l.keys)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(i)
	}
	server.Do("FLUSHALL")
	allow(context.Background(), 0, keys[0])
	var next, wrong atomic.Int64
	var callers sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for caller := range l.callers {
		callers.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				if allow(context.Background(), caller, keys[i%len(keys)]) != l.passes {
					wrong.Add(1)
				}
			}
		})
	}
	callers.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
	if n := wrong.Load(); n > 0 {
		b.Fatalf("%d of %d calls did not do what this benchmark measures", n, b.N)
	}
}
