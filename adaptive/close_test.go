package adaptive_test

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/adaptived/adaptived/adaptive"
)

func TestATuningDoesNotKeepAClosedLimiterInMemory(t *testing.T) {
	tune := func(l *adaptive.Limiter) { is(t, l.Tune(adaptive.Tuning{Beta: new(1.5)}, time.Hour), nil) }
	for name, steps := range map[string][]func(*adaptive.Limiter){
		"tuned, then closed": {tune, (*adaptive.Limiter).Close},
		"closed, then tuned": {(*adaptive.Limiter).Close, tune},
		"tuned and reset":    {tune, (*adaptive.Limiter).ResetTuning, (*adaptive.Limiter).Close},
	} {
		bubble(t, name, func(t *testing.T) {
			l, err := adaptive.New(adaptive.WithSignals(&script{}), adaptive.WithLogger(slog.New(slog.DiscardHandler)))
			is(t, err, nil)
			for _, step := range steps {
				step(l)
			}
			limiter := weak.Make(l)
			synctest.Wait()
			for i := 0; i < 10 && limiter.Value() != nil; i++ {
				runtime.GC()
			}
			equal(t, "freed", limiter.Value() == nil, true)
		})
	}
}

// Rules still apply after Close, so a spell in observe mode must still end.
func TestATuningEndsOnTimeAfterClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t)
		is(t, l.Tune(adaptive.Tuning{Mode: new(adaptive.Observe)}, time.Minute), nil)
		l.Close()
		time.Sleep(time.Minute + 1)
		equal(t, "mode", l.Mode(), adaptive.Adaptive)
	})
}
