package bench

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// redisLoad is a load on a quota of so many calls an hour for each key.
type redisLoad struct {
	name                        string
	nodes, callers, keys, limit int
	admitted                    bool
}

// BenchmarkRedis gives each load to redis_rate and then to a whole Limiter with
// one shared rule, on the same server. Like redis_rate, a token bucket keeps
// one number for a key; a sliding window is the default algorithm.
func BenchmarkRedis(b *testing.B) {
	server := redistest.Start(b)
	for _, load := range []redisLoad{
		{"100000-keys", 1, 256, 100_000, 3600, true},
		{"hot-key", 1, 256, 1, 100_000_000, true},
		{"over-limit", 1, 256, 1, 1, false},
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
				wantNoneAlone(b, nodes...)
			})
		}
	}
}

// BenchmarkRedisOneCaller lets the three take short turns. A round trip's time
// drifts by more than they differ, so one long run of each would say little.
func BenchmarkRedisOneCaller(b *testing.B) {
	const turn = 200
	server, load := redistest.Start(b), redisLoad{keys: 100_000, limit: 3600}
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	peer, ctx := redis_rate.NewLimiter(client), context.Background()
	names := []string{"redis_rate", adaptive.TokenBucket.String(), adaptive.SlidingWindow.String()}
	allows := []func(key string) bool{func(key string) bool { return must(peer.Allow(ctx, key, redis_rate.PerHour(load.limit))).Allowed > 0 }}
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.SlidingWindow} {
		node := load.node(b, server, algorithm)
		defer wantNoneAlone(b, node)
		allows = append(allows, func(key string) bool {
			_, err := node.Allow(ctx, adaptive.Request{Key: key})
			return err == nil
		})
	}
	keys, rates := load.keyNames(), make([][]float64, len(allows))
	for round := 0; b.Loop(); round++ {
		for _, i := range rand.Perm(len(allows)) {
			start := time.Now()
			for call := range turn {
				if !allows[i](keys[(round*turn+call)%len(keys)]) {
					b.Fatalf("%s refused a call", names[i])
				}
			}
			rates[i] = append(rates[i], turn/time.Since(start).Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, name := range names {
		b.ReportMetric(slices.Sorted(slices.Values(rates[i]))[len(rates[i])/2], name+"/s")
	}
}

func wantNoneAlone(b *testing.B, nodes ...*adaptive.Limiter) {
	for _, node := range nodes {
		if alone := node.Status().Store.DecidedAlone; alone > 0 {
			b.Errorf("%d calls were decided without Redis", alone)
		}
	}
}

func (l redisLoad) keyNames() []string {
	keys := make([]string, l.keys)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(i)
	}
	return keys
}

func (l redisLoad) node(b *testing.B, server *redistest.Server, algorithm adaptive.Algorithm) *adaptive.Limiter {
	// With a long timeout, a pause of the machine cannot flatter the figure.
	store := must(redisstore.Open(server.URL(), redisstore.WithTimeout(10*time.Second)))
	b.Cleanup(store.Close)
	rule := adaptive.Rule{Name: algorithm.String(), Per: []string{"key"}, Algorithm: algorithm, Limit: adaptive.Per(float64(l.limit), time.Hour), Shared: true}
	limiter := must(adaptive.New(adaptive.WithStore(store), adaptive.WithMinQPS(1e9), adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}})))
	b.Cleanup(func() { limiter.Close() })
	return limiter
}

func (l redisLoad) measure(b *testing.B, server *redistest.Server, allow func(ctx context.Context, caller int, key string) bool) {
	keys := l.keyNames()
	server.Do("FLUSHALL")
	allow(context.Background(), 0, keys[0])
	var next, wrong atomic.Int64
	var callers sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for caller := range l.callers {
		callers.Go(func() {
			for i := int(next.Add(1)); i <= b.N; i = int(next.Add(1)) {
				if allow(context.Background(), caller, keys[i%len(keys)]) != l.admitted {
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
