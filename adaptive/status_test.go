package adaptive_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/signals"
)

func TestStatusAsJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source script
		source.set(signals.Reading{CPU: known(0.25), Goroutines: known(math.NaN()), Scope: "a script", Err: errBroken})
		l := newLimiter(t, adaptive.WithSignals(&source), adaptive.WithMode(adaptive.Lenient))
		admit(t.Context(), t, l, search())

		text, err := json.Marshal(l.Status())
		is(t, err, nil)
		var fields map[string]json.RawMessage
		is(t, json.Unmarshal(text, &fields), nil)
		for name, want := range map[string]string{
			"alpha": "0.8", "beta": "1.2", "mode": `"lenient"`,
			"max_success_qps": "0", "threshold": "10", "brake": "1", "concurrency_limit": "2", "in_flight": "1",
			"cpu": "0.25", "memory": "null", "goroutines": "null",
			"watching": `"a script"`, "signal_error": `"broken"`, "breakers": "[]",
		} {
			equal(t, name, string(fields[name]), want)
		}

		var decoded adaptive.Status
		is(t, json.Unmarshal(text, &decoded), nil)
		equal(t, "the decoded mode", decoded.Mode, l.Mode())
	})
}

func TestASignalThatIsLostOrSenselessShedsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			source script
			log    logbook
		)
		l := newLimiter(t, adaptive.WithMode(adaptive.Strict), adaptive.WithMinQPS(200), adaptive.WithSignals(&source), log.option())
		for _, reading := range []signals.Reading{
			{Err: signals.ErrTooSoon},
			{CPU: signals.Value{Value: 1}, Memory: signals.Value{Value: 1}, Err: errBroken},
			{CPU: known(math.NaN()), Memory: known(math.Inf(1)), Goroutines: known(-1)},
		} {
			source.set(reading)
			equal(t, "served", offer(l, 100, 3*time.Second, instantly).served, 300)
			equal(t, "brake", l.Status().Brake, 1)
		}
		log.says(t, `will not cause shedding" error=broken`, "the load signals are back")
	})
}

func TestTheDefaultSourceIsThisProcess(t *testing.T) {
	if s := newLimiter(t, adaptive.WithSignals(nil)).Status(); !s.Goroutines.Known || s.Goroutines.Value < 1 || s.Watching == "" {
		t.Errorf("status = %+v", s)
	}
}

func TestStatusCountsDecisionsWaitsAndLatencies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, withRules(waiting(adaptive.TokenBucket, adaptive.Per(1, time.Second), 1, time.Second)))
		d := admit(t.Context(), t, l, search())
		queued := wait(t.Context(), t, l)
		refusal(t, l, adaptive.Request{Key: search().Key, Priority: adaptive.Low})
		time.Sleep(20 * time.Millisecond)
		d.Done(adaptive.Success)
		is(t, (<-queued).err, nil)

		s := l.Status()
		equal(t, "decisions", fmt.Sprint(slices.DeleteFunc(s.Decisions, func(c adaptive.DecisionCount) bool { return c.Count == 0 })),
			"[{allow  normal 2} {refuse rule low 1}]")
		equal(t, "latencies of 20 ms", s.Latency.Counts[slices.Index(adaptive.HistogramBounds(), 20*time.Millisecond)], 1)
		equal(t, "waited", s.RuleWait.Seconds, 1)
		equal(t, "most refused", s.MostRefused[0], adaptive.RefusedKey{Key: search().Key, Refusals: 1})
	})
}

func TestAKeyThatMayBeASecretIsNotShownWhole(t *testing.T) {
	for _, c := range []struct{ header, key, want string }{
		{"", "user-42", "user-42"},
		{"", "sk_live_0123456789abcdefghijklmn", "sk_live_…"},
		{"X-Api-Key", "secret", "se…"},
		{"X-Api-Key", "203.0.113.7", "203.0.113.7"},
		{"X-Api-Key", "2001:db8:1234:5678::/64", "2001:db8:1234:5678::/64"},
	} {
		l := newLimiter(t, adaptive.WithPolicy(adaptive.Policy{Identify: adaptive.Identify{KeyHeader: c.header}, Rules: []adaptive.Rule{perKey("r", hourly(0))}}))
		refusal(t, l, adaptive.Request{Key: c.key})
		equal(t, "shown", strings.SplitAfter(l.Status().MostRefused[0].Key, "…")[0], c.want)
		equal(t, "looked up", l.ShownKey(c.key), l.Status().MostRefused[0].Key)
	}
}
