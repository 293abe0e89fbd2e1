package adaptive

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/signals"
)

// sheddingEndsAfter keeps a load that hovers at capacity from filling the log.
const sheddingEndsAfter = 2 * time.Second

// journal logs once when a pool starts to shed, and once when it stops.
type journal struct {
	logger *slog.Logger

	shedding          bool
	causeBefore       law.Cause
	startAt, lastAt   time.Duration
	shedAtStart, shed uint64
}

// noteShedding follows the gate's counts, and reports whether it is shedding.
func (j *journal) noteShedding(now time.Duration, limits law.Limits, counts gate.Counts, observing bool) bool {
	// A call may be shed just before the limits are lifted. Any later, it was to a strict resource.
	cause := cmp.Or(limits.Cause, j.causeBefore, law.Strict)
	j.causeBefore = limits.Cause
	switch {
	case counts.Shed > j.shed:
		if !j.shedding {
			j.shedding, j.startAt, j.shedAtStart = true, now, j.shed
			j.logger.Warn(wording(observing, "shedding started", "shedding would have started"),
				"cause", cause.String(),
				"rate", math.Round(limits.Rate()),
				"concurrency_limit", limits.NominalConcurrency(),
				"in_flight", counts.InFlight,
				"no_load_latency", limits.NoLoad.Round(time.Microsecond))
		}
		j.shed, j.lastAt = counts.Shed, now
	case j.shedding && now-j.lastAt >= sheddingEndsAfter:
		j.shedding = false
		j.logger.Info(wording(observing, "shedding stopped", "shedding would have stopped"),
			"calls", j.shed-j.shedAtStart,
			"lasted", (j.lastAt - j.startAt).Round(time.Millisecond))
	}
	return j.shedding
}

func wording(observing bool, enforced, observed string) string {
	if observing {
		return observed
	}
	return enforced
}

// signalJournal logs once when a signal is lost, and once when all are back.
type signalJournal struct {
	logger     *slog.Logger
	signalLost bool
}

func (j *signalJournal) note(reading signals.Reading) {
	lost := reading.Err != nil && !errors.Is(reading.Err, signals.ErrTooSoon)
	switch {
	case lost && !j.signalLost:
		j.logger.Warn("a load signal is missing, and will not cause shedding", "error", reading.Err)
	case !lost && j.signalLost:
		j.logger.Info("the load signals are back", "watching", reading.Scope)
	}
	j.signalLost = lost
}

// loggingChanges adds logging to the settings' listener. A breaker that stays
// broken goes half-open and back every few seconds, which is only logged for debugging.
func loggingChanges(settings breaker.Settings, logger *slog.Logger) breaker.Settings {
	listener := settings.OnChange
	settings.OnChange = func(resource string, from, to breaker.State) {
		level := slog.LevelDebug
		if from == breaker.Closed {
			level = slog.LevelWarn
		} else if to == breaker.Closed {
			level = slog.LevelInfo
		}
		logger.Log(context.Background(), level, "breaker "+to.String(), "resource", resource)
		if listener != nil {
			listener(resource, from, to)
		}
	}
	return settings
}
