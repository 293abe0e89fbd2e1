package overload

import (
	"cmp"
	"errors"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/signals"
)

// sheddingEndsAfter keeps a load that hovers at capacity from filling the log.
const sheddingEndsAfter = 2 * time.Second

// sheddingLog logs once when a pool starts to shed, and once when it stops.
type sheddingLog struct {
	logger *slog.Logger
	causes func() []string

	shedding          bool
	causeBefore       law.Cause
	startAt, lastAt   time.Duration
	shedAtStart, shed uint64
}

// update follows the gate's counts, and reports whether it is shedding.
func (l *sheddingLog) update(now time.Duration, limits law.Limits, counts gate.Counts, observing bool) bool {
	// The limits may have been lifted since the call was shed, so the previous cause
	// counts too. With neither, the call was to a resource in strict mode.
	cause := cmp.Or(limits.Cause, l.causeBefore, law.Strict)
	l.causeBefore = limits.Cause
	switch {
	case counts.Shed > l.shed:
		if !l.shedding {
			l.shedding, l.startAt, l.shedAtStart = true, now, l.shed
			var evidence slog.Attr // an empty one is left out
			if cause == law.Queueing {
				evidence = slog.String("evidence", string(limits.Reason))
			}
			l.logger.Warn(wording(observing, "shedding started", "shedding would have started"),
				"cause", cause.String(),
				"routes", strings.Join(l.causes(), ", "),
				"rate", math.Round(limits.Rate()),
				"concurrency_limit", limits.NominalConcurrency(),
				"in_flight", counts.InFlight,
				"no_load_latency", limits.NoLoad.Round(time.Microsecond),
				evidence)
		}
		l.shed, l.lastAt = counts.Shed, now
	case l.shedding && now-l.lastAt >= sheddingEndsAfter:
		l.shedding = false
		l.logger.Info(wording(observing, "shedding stopped", "shedding would have stopped"),
			"calls", l.shed-l.shedAtStart,
			"lasted", (l.lastAt - l.startAt).Round(time.Millisecond))
	}
	return l.shedding
}

// transition logs a change in what a limit rests on.
func (l *sheddingLog) transition(t law.Transition) {
	l.logger.Info("the adaptive limit changed state", "state", t.State.String(), "reason", string(t.Reason), "bottleneck", int(t.Lane))
}

func wording(observing bool, enforced, observed string) string {
	if observing {
		return observed
	}
	return enforced
}

// signalLog logs once when a signal is lost, and once when all are back.
type signalLog struct {
	logger     *slog.Logger
	signalLost bool
}

func (l *signalLog) update(reading signals.Reading) {
	lost := reading.Err != nil && !errors.Is(reading.Err, signals.ErrTooSoon)
	switch {
	case lost && !l.signalLost:
		l.logger.Warn("a load signal is missing, and will not cause shedding", "error", reading.Err)
	case !lost && l.signalLost:
		l.logger.Info("the load signals are back", "watching", reading.Scope)
	}
	l.signalLost = lost
}
