package breaker_test

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

func Example() {
	set, err := breaker.NewSet(breaker.Settings{MinRequests: 3, OpenFor: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	search := func() error { return errors.New("index is down") }

	for _, user := range []string{"a", "b", "c", "d"} {
		permit, retryAfter, ok := set.Allow("/search", user)
		if !ok {
			fmt.Println(user, "refused for", retryAfter.Round(time.Hour))
			continue
		}
		err := search()
		permit.Done(breaker.OutcomeOf(err))
		fmt.Println(user, err)
	}
	// Output:
	// a index is down
	// b index is down
	// c index is down
	// d refused for 1h0m0s
}
