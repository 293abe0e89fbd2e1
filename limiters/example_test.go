package limiters_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/adaptived/adaptived/limiters"
)

func ExampleTokenBucket() {
	b, err := limiters.NewTokenBucket(5.0/60, 2) // 5 a minute, 2 at once
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Allow(), b.Allow(), b.Allow())
	// Output: true true false
}

func ExampleLeakyBucket() {
	b, err := limiters.NewLeakyBucket(1.0/3600, 10) // one an hour
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(b.Wait(ctx, 1))
	fmt.Println(errors.Is(b.Wait(ctx, 1), limiters.ErrDeadline))
	// Output:
	// <nil>
	// true
}

func ExampleSlidingWindow() {
	w, err := limiters.NewSlidingWindow(100, time.Minute, 6)
	if err != nil {
		log.Fatal(err)
	}
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	w.TakeAt(noon, 80)
	r := w.TakeAt(noon.Add(30*time.Second), 60)
	fmt.Println(r.OK, r.Remaining, r.RetryAfter)
	// Output: false 20 35s
}

func ExampleConcurrency() {
	c, err := limiters.NewConcurrency(1)
	if err != nil {
		log.Fatal(err)
	}
	permit, first := c.Take(1)
	_, second := c.Take(1)
	permit.Release()
	fmt.Println(first.OK, second.OK, c.InFlight())
	// Output: true false 0
}

func ExampleKeyed() {
	logins, err := limiters.NewKeyed(limiters.Spec{Algorithm: limiters.SlidingWindowAlgorithm, Limit: 2, Period: time.Minute}, 100_000)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(logins.Allow("ada"), logins.Allow("ada"), logins.Allow("ada"), logins.Allow("bo"))
	// Output: true true false true
}
