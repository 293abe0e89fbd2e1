package policy

import (
	"errors"
	"flag"
	"log/slog"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil { // the command line overrides it
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

func parsed(t *testing.T, text string) adaptive.Policy {
	t.Helper()
	p, err := Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v\nin %.300q", err, text)
	}
	return p
}

func mistakesIn(t *testing.T, text string) (found Mistakes) {
	t.Helper()
	if _, err := Parse("p.yaml", []byte(text)); !errors.As(err, &found) {
		t.Fatalf("got %v, want mistakes in %.300q", err, text)
	}
	return found
}

// unmeasured keeps the load of the machine that runs the tests out of them.
type unmeasured struct{}

func (unmeasured) Read() signals.Reading { return signals.Reading{} }

func newLimiter(t *testing.T, options ...adaptive.Option) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(append(options, adaptive.WithSignals(unmeasured{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))...)
	check(t, err)
	t.Cleanup(l.Close)
	return l
}

// expect makes calls until one is refused, and returns that one. The refusal must
// come from the named rule, after so many have passed.
func expect(t *testing.T, l *adaptive.Limiter, r adaptive.Request, admitted int, rule string) adaptive.Decision {
	t.Helper()
	admit(t, l, r, admitted)
	d, err := l.Admit(t.Context(), r)
	if !errors.Is(err, adaptive.ErrLimited) || d.Rule != rule {
		t.Fatalf("after %d of %+v: got %v from rule %q, want a refusal by %q", admitted, r, err, d.Rule, rule)
	}
	return d
}

func admit(t *testing.T, l *adaptive.Limiter, r adaptive.Request, calls int) {
	t.Helper()
	for i := range calls {
		d, err := l.Admit(t.Context(), r)
		if err != nil {
			t.Fatalf("call %d of %d of %+v: %v from rule %q", i+1, calls, r, err, d.Rule)
		}
		d.Done(adaptive.Success)
	}
}
