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

// circuit is a breaker from the moment it opens until it closes. gobreaker
// runs the states and hands out the probe; circuit adds the deadlines that
// gobreaker hides or lacks. Times are offsets from the Set's start.
type circuit struct {
	key       keyID // the key that is cut off, or noKey for all
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}]
	openUntil time.Duration

	probe  probe
	report func(error) // ends probe in machine

	// side serves the last key whose probe did not succeed. That key probes
	// here from then on, where it neither takes the others' turn nor reopens
	// the circuit for them.
	side probe

	// Probes numbered from firstProbe to lastExpired may still report a
	// success, or a resource slower than ProbeTimeout could never recover.
	firstProbe, lastExpired uint64
}

// probe is a place for one trial call.
type probe struct {
	id    uint64 // 0 when no call holds the place
	key   keyID
	until time.Duration // when the place is next free
}

func newCircuit(s *Set, key keyID) *circuit {
	c := &circuit{key: key, machine: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     s.settings.OpenFor - 1, // gobreaker is still open at exactly Timeout
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errIgnored) },
	})}
	c.report, _ = c.machine.Allow() // a new breaker is closed and refuses nothing
	c.open(s)
	return c
}

func (c *circuit) open(s *Set) {
	c.endProbe(errFailed)
	// Read after gobreaker's own clock, so that it is half-open by openUntil.
	c.openUntil = s.now() + s.settings.OpenFor
	c.firstProbe = s.probes.Load() + 1
}

func (c *circuit) endProbe(result error) {
	c.report(result)
	if c.key == noKey && c.side.key != c.probe.key {
		c.side = probe{key: c.probe.key}
	}
	c.probe, c.report = probe{}, nil
}

func (c *circuit) expireProbe(now time.Duration) {
	if c.probe.id != 0 && now >= c.probe.until {
		c.lastExpired = max(c.lastExpired, c.probe.id)
		c.endProbe(errIgnored)
	}
}

// admit returns the number of a new probe, or else how long to wait.
func (c *circuit) admit(s *Set, key keyID, now time.Duration) (id uint64, wait time.Duration) {
	c.expireProbe(now)
	if wait := c.nextTurn(key) - now; wait > 0 {
		return 0, wait
	}
	place := &c.probe
	if key == c.side.key {
		place = &c.side
		c.lastExpired = max(c.lastExpired, place.id)
	} else {
		report, err := c.machine.Allow()
		if err != nil {
			return 0, s.settings.OpenFor
		}
		c.report = report
	}
	*place = probe{id: s.probes.Add(1), key: key, until: now + s.settings.ProbeTimeout}
	return place.id, 0
}

// nextTurn is when key may probe, unless a running probe reports first.
func (c *circuit) nextTurn(key keyID) time.Duration {
	switch {
	case key != c.side.key:
		return max(c.openUntil, c.probe.until)
	case c.probe.id != 0: // if that probe expires, its key takes over the side
		return min(c.side.until, c.probe.until)
	default:
		return max(c.openUntil, c.side.until)
	}
}

// settle takes a probe's outcome and reports whether the circuit has closed.
func (c *circuit) settle(s *Set, id uint64, outcome Outcome, now time.Duration) (closed bool) {
	switch id {
	case c.probe.id:
		switch outcome {
		case Success:
			c.endProbe(nil)
		case Failure:
			c.open(s)
		default:
			c.endProbe(errIgnored)
		}
		return c.machine.State() == gobreaker.StateClosed
	case c.side.id:
		c.side.id, c.side.until = 0, now
		if outcome == Failure {
			c.side.until += s.settings.OpenFor
		}
		return outcome == Success
	default:
		return outcome == Success && c.firstProbe <= id && id <= c.lastExpired
	}
}

// busyUntil is when the circuit stops refusing anyone.
func (c *circuit) busyUntil() time.Duration {
	return max(c.openUntil, c.probe.until, c.side.until)
}
