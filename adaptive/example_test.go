package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/degrade"
)

func Example() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	d, err := l.Admit(context.Background(), adaptive.Request{Resource: "/search", Key: "user-42"})
	if err != nil {
		fmt.Println("refused; retry in", d.RetryAfter)
		return
	}
	fmt.Println("in flight:", l.Status().InFlight)
	d.Done(adaptive.Success)
	fmt.Println("in flight:", l.Status().InFlight)
	// Output:
	// in flight: 1
	// in flight: 0
}

func ExampleNew() {
	l, err := adaptive.New(adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(50))
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	fmt.Println("threshold:", l.Status().Threshold)

	_, err = adaptive.New(adaptive.WithAlpha(1.5))
	fmt.Println(err)
	// Output:
	// threshold: 50
	// adaptive: alpha is 1.5, and must be above 0 and at most 1
}

func ExampleDo() {
	l, err := adaptive.New()
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()

	unknownUser := func(err error) bool { return errors.Is(err, fs.ErrNotExist) }
	for _, trouble := range []error{nil, errors.New("the database is down"), fs.ErrNotExist} {
		recommend := func(context.Context) (string, error) {
			if trouble != nil {
				return "", trouble
			}
			return "picked for you", nil
		}
		list, err := adaptive.Do(context.Background(), l, adaptive.Request{Resource: "recommend"},
			recommend, degrade.Value("bestsellers"), unknownUser)
		fmt.Printf("%q, %v\n", list, err)
	}
	// Output:
	// "picked for you", <nil>
	// "bestsellers", <nil>
	// "", file does not exist
}

func ExampleWithPolicy() {
	l, err := adaptive.New(adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{
		Name:      "per-user",
		Per:       []string{"key"},
		Limit:     adaptive.Per(1, time.Minute),
		Overrides: []adaptive.Override{{Match: adaptive.Match{Key: []string{"partner-*"}}, Limit: adaptive.Unlimited()}},
	}}}))
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	for _, key := range []string{"ada", "ada", "partner-1", "partner-1"} {
		d, err := l.Admit(context.Background(), adaptive.Request{Key: key})
		fmt.Printf("%s %t %q\n", key, err == nil, d.Rule)
		d.Done(adaptive.Success)
	}
	// Output:
	// ada true ""
	// ada false "per-user"
	// partner-1 true ""
	// partner-1 true ""
}
