package loadtest

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const (
	// Trials offer trialLoad times the capacity, or at least overshoot times under the rate cap.
	trialLoad = 2
	// Each ratio is tried in every round. Noise cannot be told from fewer than leastRounds.
	mostRounds, leastRounds = 3, 2
)

// compareRatios overloads the target at each ratio β/α, and leaves the tuning as it found it.
func (t *test) compareRatios(ctx context.Context) (err error) {
	r := &t.report
	if r.Limit != LimitTarget || r.Capacity == 0 {
		r.note("No ratio was tried, since the target could not be overloaded.")
		return nil
	}
	before, err := t.admin.status(ctx)
	if err != nil {
		return err
	}
	if before.MaxQPS > 0 && before.MaxQPS < (1+shortfallShare)*r.Capacity {
		r.Limit, r.Detail = LimitQuota, "the limiter's --max-qps "+figure(before.MaxQPS)
		r.note("No ratio was tried: raise --max-qps first.")
		return nil
	}
	current := Setting{Alpha: before.Alpha, Beta: before.Beta}
	settings := settingsToTry(current, t.config.Ratios)
	p := t.trialSpec()
	deadline, _ := ctx.Deadline()
	steps := int(time.Until(deadline) / (p.length() + 2*t.search.idle().tail + t.config.MaxDelay))
	rounds := min(mostRounds, (steps-1)/len(settings))
	switch {
	case before.Mode == adaptive.Observe:
		r.note("No ratio was tried: the limiter is in observe mode, where none has an effect.")
	case len(settings) == 1:
		r.note("No ratio was tried: --ratios names only the one in use.")
	case p.rate*(1-r.ErrorShare) < overshoot*r.Capacity:
		r.note("No ratio was tried: that needs a --max-rate of %s.", figure(trialLoad*r.Capacity))
	case rounds < leastRounds:
		r.note("No ratio was tried: that needs about %v more of --max-time.", (time.Duration(mostRounds*len(settings)+2-steps) * p.length()).Round(time.Second))
	default:
		if guards, err := t.warmUp(ctx, p, before); !guards {
			return err
		}
		defer func() { r.Comparison = compare(current, settings, r.Steps) }()
		return t.playRounds(ctx, p, settings, rounds)
	}
	return nil
}

func (t *test) trialSpec() stepSpec {
	tail, found := t.search.idle().tail, t.report.Finding
	return stepSpec{
		stage:  trial,
		rate:   min(trialLoad*found.Capacity/(1-found.ErrorShare), t.config.MaxRate),
		settle: max(time.Second, 2*tail),
		window: max(3*time.Second, 3*tail, seconds(min(200/found.Capacity, 8))),
	}
}

// warmUp lets the limiter learn, so that the first trial is like the others. It
// reports whether this limiter saw the load at all.
func (t *test) warmUp(ctx context.Context, p stepSpec, before status) (guards bool, err error) {
	p.stage = warmUp
	step, err := t.play(ctx, p)
	if err != nil {
		return false, err
	}
	after, err := t.admin.status(ctx)
	if err != nil {
		return false, err
	}
	if seen := after.decided() - before.decided(); seen < step.total()/2 {
		t.report.note("No ratio was tried: the limiter at --admin decided %d of %d requests, so it does not guard this target alone.", max(0, seen), step.total())
		return false, nil
	}
	return true, nil
}

func (t *test) playRounds(ctx context.Context, p stepSpec, settings []Setting, rounds int) (err error) {
	tuner, err := t.admin.newTuner(ctx)
	if err != nil {
		return err
	}
	if was := tuner.original.settings(); was != "" {
		t.progress.say("The limiter is already tuned. If this test is killed, that tuning ends with the test's own: " + was)
	}
	defer func() {
		if !errors.Is(err, errRetuned) {
			err = errors.Join(err, tuner.restore(ctx))
		}
	}()
	ttl := p.length() + drainTime + 2*t.config.Timeout
	for round := range rounds {
		// Each round starts at another ratio, so that a drift favours none.
		for i := range settings {
			setting := settings[(i+round)%len(settings)]
			if err := tuner.set(ctx, setting, ttl); err != nil {
				return err
			}
			p.ratio = setting.Ratio()
			if _, err := t.play(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// Setting is a pair of α and β.
type Setting struct {
	Alpha float64 `json:"alpha"`
	Beta  float64 `json:"beta"`
}

// Ratio is β/α, to two decimals.
func (s Setting) Ratio() float64 { return math.Round(100*s.Beta/s.Alpha) / 100 }

// settingsToTry has the current setting and one for each other ratio, lowest first.
func settingsToTry(current Setting, ratios []float64) []Setting {
	settings := []Setting{current}
	for _, ratio := range ratios {
		s := Setting{Alpha: adaptive.DefaultAlpha, Beta: math.Round(1000*ratio*adaptive.DefaultAlpha) / 1000}
		if s.Beta <= 1 {
			s = Setting{Alpha: 1, Beta: ratio}
		}
		if !slices.ContainsFunc(settings, func(known Setting) bool { return known.Ratio() == s.Ratio() }) {
			settings = append(settings, s)
		}
	}
	slices.SortFunc(settings, func(a, b Setting) int { return cmp.Compare(a.Ratio(), b.Ratio()) })
	return settings
}
