package adaptive_test

import (
	"encoding/json"
	"math"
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
