package policy_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/policy"
)

func ExampleWatch() {
	l, err := adaptive.New(adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	defer l.Close()
	w, err := policy.Watch(l, "../testdata/policies/login.yaml")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer w.Close()

	for attempt := 1; attempt <= 6; attempt++ {
		d, err := l.Admit(context.Background(), adaptive.Request{Resource: "/login", Key: "192.0.2.1"})
		if err != nil {
			fmt.Println("attempt", attempt, "is refused by", d.Rule)
		}
		d.Done(adaptive.Success)
	}
	// Output: attempt 6 is refused by login
}

func ExampleParse() {
	_, err := policy.Parse("policy.yaml", []byte(`rules:
  - name: login
    limit: 5/M
    on_limt: shadow
`))
	fmt.Println(err)
	// Output:
	// policy.yaml:3:12: limit "5/M" has M, which may be a minute or a month; write m for a minute, or month
	// policy.yaml:4:5: unknown field "on_limt" in a rule; did you mean on_limit?
}
