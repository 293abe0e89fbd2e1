package brake

import "time"

const (
	// A dip takes away this part of the work, for dipLength. The value shows it in the second half.
	dipDepth, dipLength = 1.0 / 3, time.Second
	// A value that falls by less than faintFall is not the work's doing. One that
	// falls by clearFall is, and need not be asked again for a while.
	faintFall, clearFall         = 0.05, 0.15
	firstDipAfter, dipAgainAfter = 2 * time.Second, 4 * time.Second
)

// dip finds out whether a brake that holds the CPU near its target is the reason
// that it is there. A neighbour's load can hover at the target too, and would
// keep the brake on for ever.
type dip struct {
	// dueAt is 0 while the brake does not bind, and endsAt between dips.
	dueAt, endsAt time.Duration
	before        float64
	// during sums the readings in the second half of a dip.
	during, readings float64
}

func (d *dip) active() bool { return d.endsAt != 0 }

// follow takes a reading under a brake that binds, and reports whether a dip has
// just ended in vain. No dip begins while the value may still be a backlog's.
func (d *dip) follow(value float64, backlog bool, now, elapsed time.Duration) (inVain bool) {
	switch {
	case d.dueAt == 0:
		d.dueAt, d.before = now+firstDipAfter, value
	case !d.active():
		d.before += smoothing(elapsed, dipLength) * (value - d.before)
		if now >= d.dueAt && !backlog {
			d.endsAt, d.during, d.readings = now+dipLength, 0, 0
		}
	case now >= d.endsAt-dipLength/2:
		if d.during, d.readings = d.during+value, d.readings+1; now < d.endsAt {
			return false
		}
		fall := d.before - d.during/d.readings
		if d.endsAt, d.dueAt = 0, now+dipAgainAfter; fall >= clearFall {
			d.dueAt = now + firstPause
		}
		return fall < faintFall
	}
	return false
}
