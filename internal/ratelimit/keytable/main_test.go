package keytable_test

import (
	"flag"
	"log"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	goleak.VerifyTestMain(m)
}

const (
	ms   = time.Millisecond
	day  = 24 * time.Hour
	year = 365 * day
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// midnight begins a window of every period up to a day.
var midnight = time.Unix(0, 0).Add(day)

func count(calls int, try func() bool) (passed int) {
	for range calls {
		if try() {
			passed++
		}
	}
	return passed
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func equal[T comparable](t failer, what string, got, want T) {
	if got != want {
		t.Helper() // only now, since it is slow and tests compare in long loops
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
