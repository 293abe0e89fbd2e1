package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

func Example() {
	// Nothing listens here, so this node enforces its share: as the only node, the whole quota.
	store, err := redisstore.Open("unix:///nonexistent/redis.sock")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	limiter, err := adaptive.New(adaptive.WithStore(store), adaptive.WithPolicy(adaptive.Policy{
		Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(2, time.Hour), Shared: true}},
	}))
	if err != nil {
		log.Print(err)
		return
	}
	defer limiter.Close()

	for range 3 {
		d, err := limiter.Allow(context.Background(), adaptive.Request{Key: "ada"})
		fmt.Println(err == nil, d.Remaining)
	}
	fmt.Println("shared:", store.Status().Up)
	// Output:
	// true 1
	// true 0
	// false 0
	// shared: false
}
