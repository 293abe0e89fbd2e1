package law

const (
	// Calls have become alike once their variance is under this part of that in calm
	// times, over about spreadCalls. Chance seldom takes so many that far down.
	alikeRatio, spreadCalls = 0.4, 16
	// A service that has become slower by a fixed time makes calls alike too. So cutbacks
	// that leave such calls as slow still count, but it takes this many times more of them.
	alikeDoubt = 3
)

// spread compares how much calls differ with how much they did in calm times. A slower
// service takes each call some times longer, which leaves their logarithms as far apart.
// A queue adds the same wait to all, which brings them together.
type spread struct {
	// These are variances, from the differences of successive calls, which a change of concurrency hardly moves.
	calm, recent average
	last         float64
}

func (p *spread) add(log float64, calm bool) {
	if p.last != 0 {
		variance := (log - p.last) * (log - p.last) / 2
		if calm {
			p.calm.add(variance, baselineCalls)
		}
		// One long call must not hide that the rest are alike.
		p.recent.add(min(variance, 3*p.calm.mean), spreadCalls)
	}
	p.last = log
}

// shrunk reports whether calls have become much more alike.
func (p *spread) shrunk() bool {
	return p.calm.count >= spreadCalls && p.calm.mean > minVariance && p.recent.mean < alikeRatio*p.calm.mean
}
