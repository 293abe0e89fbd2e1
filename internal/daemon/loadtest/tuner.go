package loadtest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const restoreTries = 3

var (
	errNotRestored = errors.New("the tuning was not restored")
	errRetuned     = errors.New("someone else changed the tuning during the test, so it was left as they set it")
)

// tuner changes α and β, and can put back what it found.
type tuner struct {
	admin    *admin
	original status
	// ours holds the live tunings that this test may have caused, keyed by status.settings.
	ours    map[string]bool
	changed bool
}

func (a *admin) newTuner(ctx context.Context) (*tuner, error) {
	original, err := a.status(ctx)
	// No tuning ("") counts as ours, since that is what remains when our ttl ends.
	return &tuner{admin: a, original: original, ours: map[string]bool{"": true, original.settings(): true}}, err
}

func (t *tuner) set(ctx context.Context, setting Setting, ttl time.Duration) error {
	if err := t.checkUntouched(ctx); err != nil {
		return err
	}
	// A ttl covers all that is tuned. Sending the rest again keeps it the same in every trial.
	var tuning adaptive.Tuning
	if was := t.original.Tuning; was != nil {
		tuning = was.Tuning
	}
	tuning.Alpha, tuning.Beta = &setting.Alpha, &setting.Beta
	t.ours[status{Tuning: &adaptive.LiveTuning{Tuning: tuning}}.settings()] = true
	// A call that fails may still have arrived.
	t.changed = true
	return t.admin.put(ctx, tuning, ttl)
}

func (t *tuner) checkUntouched(ctx context.Context) error {
	now, err := t.admin.status(ctx)
	if err == nil && !t.ours[now.settings()] {
		return errRetuned
	}
	return err
}

// remaining returns the original tuning and what is left of its ttl, or nothing if that has run out.
func (t *tuner) remaining() (adaptive.Tuning, time.Duration) {
	was := t.original.Tuning
	if was == nil {
		return adaptive.Tuning{}, 0
	}
	if was.Until.IsZero() {
		return was.Tuning, 0
	}
	if left := time.Until(was.Until) - t.original.clockAhead; left > 0 {
		return was.Tuning, left
	}
	return adaptive.Tuning{}, 0
}

// restore works even after ctx has ended, and tries again since the target may still be overloaded.
func (t *tuner) restore(ctx context.Context) (err error) {
	if !t.changed {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	for range restoreTries {
		if err = t.putBack(ctx); err == nil || errors.Is(err, errRetuned) {
			return err
		}
		time.Sleep(probePause)
	}
	if was := t.original.settings(); was != "" {
		return fmt.Errorf("%w, and was %s: %w", errNotRestored, was, err)
	}
	return fmt.Errorf("%w: %w", errNotRestored, err)
}

func (t *tuner) putBack(ctx context.Context) error {
	if err := t.checkUntouched(ctx); err != nil {
		return err
	}
	tuning, ttl := t.remaining()
	// A PUT cannot unset α or β.
	if tuning.Alpha == nil || tuning.Beta == nil {
		if _, _, err := t.admin.call(ctx, http.MethodDelete, "tuning", nil); err != nil || tuning == (adaptive.Tuning{}) {
			return err
		}
	}
	return t.admin.put(ctx, tuning, ttl)
}
