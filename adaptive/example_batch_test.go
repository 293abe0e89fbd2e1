package adaptive_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

func store(ctx context.Context, l *adaptive.Limiter, write func(context.Context) error) error {
	d, err := l.Wait(ctx, adaptive.Request{Resource: "orders-db"})
	if err != nil {
		return err
	}
	outcome := adaptive.Failure
	defer func() { d.Done(outcome) }()
	if err = write(ctx); err == nil {
		outcome = adaptive.Success
	}
	return err
}

// Five hundred workers write to a database that has ten connections.
func ExampleLimiter_Wait() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	connections := make(chan struct{}, 10)
	write := func(ctx context.Context) error {
		connections <- struct{}{}
		time.Sleep(2 * time.Millisecond)
		<-connections
		return ctx.Err()
	}
	var workers sync.WaitGroup
	var stored atomic.Int64
	for range 500 {
		workers.Go(func() {
			if store(context.Background(), l, write) == nil {
				stored.Add(1)
			}
		})
	}
	workers.Wait()
	fmt.Println("stored:", stored.Load())
	// Output: stored: 500
}
