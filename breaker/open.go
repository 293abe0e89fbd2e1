package breaker

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// The two ways besides nil in which a call is reported to gobreaker.
var (
	errFailed  = errors.New("failed")
	errIgnored = errors.New("ignored")
)

// openBreaker is a breaker from the moment it opens until it closes. gobreaker
// runs the states and hands out the probe; openBreaker adds the deadlines that
// gobreaker hides or lacks. Times are offsets from the Set's start.
type openBreaker struct {
	key       keyID // the key that is refused, or noKey for all
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}]
	openUntil time.Duration

	probe  probe
	report func(error) // ends probe in machine

	// retryProbe is reserved for the last key whose probe did not succeed, so that
	// one bad key neither takes the others' turn nor reopens the breaker for them.
	retryProbe probe

	// Probes numbered from firstProbe to lastExpired may still report a
	// success, or a resource slower than ProbeTimeout could never recover.
	firstProbe, lastExpired uint64
}

// probe is the right to one trial call at a time.
type probe struct {
	id    uint64 // 0 when no call is running
	key   keyID
	until time.Duration // when the next call may start
}

func newOpenBreaker(s *Set, key keyID) *openBreaker {
	b := &openBreaker{key: key, machine: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     s.settings.OpenFor - 1, // gobreaker is still open at exactly Timeout
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errIgnored) },
	})}
	b.report, _ = b.machine.Allow() // a new breaker is closed and refuses nothing
	b.open(s)
	return b
}

func (b *openBreaker) open(s *Set) {
	b.endProbe(errFailed)
	// Read after gobreaker's own clock, so that it is half-open by openUntil.
	b.openUntil = s.now() + s.settings.OpenFor
	b.firstProbe = s.probes.Load() + 1
}

func (b *openBreaker) endProbe(result error) {
	b.report(result)
	if b.key == noKey && b.retryProbe.key != b.probe.key {
		b.retryProbe = probe{key: b.probe.key}
	}
	b.probe, b.report = probe{}, nil
}

func (b *openBreaker) expireProbe(now time.Duration) {
	if b.probe.id != 0 && now >= b.probe.until {
		b.lastExpired = max(b.lastExpired, b.probe.id)
		b.endProbe(errIgnored)
	}
}

// admit returns the number of a new probe, or else how long to wait.
func (b *openBreaker) admit(s *Set, key keyID, now time.Duration) (id uint64, wait time.Duration) {
	b.expireProbe(now)
	if wait := b.nextTurn(key) - now; wait > 0 {
		return 0, wait
	}
	taken := &b.probe
	if key == b.retryProbe.key {
		taken = &b.retryProbe
		b.lastExpired = max(b.lastExpired, taken.id)
	} else {
		report, err := b.machine.Allow()
		if err != nil {
			return 0, s.settings.OpenFor
		}
		b.report = report
	}
	*taken = probe{id: s.probes.Add(1), key: key, until: now + s.settings.ProbeTimeout}
	return taken.id, 0
}

// nextTurn is when key may probe, unless a running probe reports first.
func (b *openBreaker) nextTurn(key keyID) time.Duration {
	switch {
	case key != b.retryProbe.key:
		return max(b.openUntil, b.probe.until)
	case b.probe.id != 0: // if that probe expires, its key takes over retryProbe
		return min(b.retryProbe.until, b.probe.until)
	default:
		return max(b.openUntil, b.retryProbe.until)
	}
}

// recordProbe takes a probe's outcome and reports whether the breaker has closed.
func (b *openBreaker) recordProbe(s *Set, id uint64, outcome Outcome, now time.Duration) (closed bool) {
	switch id {
	case b.probe.id:
		switch outcome {
		case Success:
			b.endProbe(nil)
		case Failure:
			b.open(s)
		default:
			b.endProbe(errIgnored)
		}
		return b.machine.State() == gobreaker.StateClosed
	case b.retryProbe.id:
		b.retryProbe.id, b.retryProbe.until = 0, now
		if outcome == Failure {
			b.retryProbe.until += s.settings.OpenFor
		}
		return outcome == Success
	default:
		return outcome == Success && b.firstProbe <= id && id <= b.lastExpired
	}
}

// busyUntil is when the breaker stops refusing anyone.
func (b *openBreaker) busyUntil() time.Duration {
	return max(b.openUntil, b.probe.until, b.retryProbe.until)
}
