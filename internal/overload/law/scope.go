package law

import (
	"cmp"
	"slices"
	"time"
)

const (
	// historyCalls bounds the timed calls that are kept, and replayTime those that a new knee learns from.
	historyCalls = 1 << 13
	replayTime   = 4 * time.Second
	replayStep   = 10 * time.Millisecond

	// attributionInterval spaces the looks at the history, each of which reads all of it.
	attributionInterval = 20 * time.Millisecond
	// The limit is for all routes again once no route has been slow, and no limit has stood, for this long.
	widenAfter = 2 * time.Second
)

// scope is the routes whose calls the knee learns from and the limit holds back. That
// is all of them, until a delay is seen to be only some routes'. It is then those
// suspects, each further route that slows, and any whose usual latency is not known.
type scope struct {
	suspects []*Route
	// history has the latest timed calls, in order of their numbers. It is empty in a pool with no routes.
	history     []entry
	attribution attribution

	judgedAt, slowAt time.Duration
	// numbers gives the running calls in scope numbers with no gaps, which the ledger needs.
	numbers    map[uint64]uint64
	lastNumber uint64
	// filtered keeps the memory of the last sample in scope.
	filtered Sample
}

func (p *scope) selective() bool { return len(p.suspects) > 0 }

func (p *scope) includes(r *Route) bool { return !p.selective() || !r.Spared() }

// record adds a sample to the history. calm says that no call is likely to have queued.
func (p *scope) record(s Sample, calm bool) {
	if len(p.history) > historyCalls {
		p.history = p.history[:copy(p.history, p.history[len(p.history)-historyCalls/2:])]
	}
	for _, start := range s.Started {
		if start.Route != nil || len(p.history) > 0 {
			p.history = append(p.history, entry{Start: start})
		}
	}
	for _, end := range s.Ended {
		if len(p.history) == 0 || end.Number < p.history[0].Number {
			continue
		}
		call := &p.history[end.Number-p.history[0].Number]
		call.end(end)
		if r := call.Route; r != nil && end.Succeeded && (calm && r.Spared() || !r.hasBaseline()) {
			r.learn(end.Latency, s.Now)
		}
	}
}

// filter returns the part of a sample that is in scope.
func (p *scope) filter(s Sample) Sample {
	if !p.selective() {
		return s
	}
	in := s
	in.InFlight, in.Admitted, in.Succeeded = max(0, s.InFlight-s.Spared.InFlight), max(0, s.Admitted-s.Spared.Admitted), max(0, s.Succeeded-s.Spared.Succeeded)
	in.Started, in.Ended = p.filtered.Started[:0], p.filtered.Ended[:0]
	for _, start := range s.Started {
		if p.includes(start.Route) {
			in.Started = append(in.Started, p.renumber(start, true))
		}
	}
	for _, end := range s.Ended {
		if number, included := p.numbers[end.Number]; included {
			delete(p.numbers, end.Number)
			end.Number = number
			in.Ended = append(in.Ended, end)
		}
	}
	p.filtered = in
	return in
}

func (p *scope) renumber(start Start, running bool) Start {
	if p.lastNumber++; running {
		p.numbers[start.Number] = p.lastNumber
	}
	start.Number = p.lastNumber
	return start
}

// review narrows, extends or widens the scope, and reports whether it has changed.
// crowded says that more calls than usual are in flight, and limited that a limit stands.
func (p *scope) review(c Config, now time.Duration, crowded, limited bool) (changed bool) {
	if now-p.judgedAt < attributionInterval || !crowded && !limited && !p.selective() {
		return false
	}
	p.judgedAt = now
	p.attribution.judge(c, p.history, now)
	if limited || slices.ContainsFunc(p.attribution.routes, (*Route).slowed) {
		p.slowAt = now
	}
	if now-p.slowAt > widenAfter {
		return p.widen()
	}
	if !p.selective() && !p.attribution.isPartial(p.history, now) {
		return false
	}
	for _, r := range p.attribution.routes {
		if r.slowed() && r.Spared() {
			r.spared.Store(false)
			p.suspects, changed = append(p.suspects, r), true
		}
	}
	return changed
}

// widen puts all routes in scope, and reports whether that is a change.
func (p *scope) widen() (changed bool) {
	for _, r := range p.suspects {
		r.spared.Store(true)
	}
	changed, p.suspects = p.selective(), nil
	return changed
}

// replay gives step the samples of the last few seconds, as they would have been
// with today's scope.
func (p *scope) replay(now time.Duration, step func(Sample)) {
	type ending struct {
		at time.Duration
		End
	}
	var (
		endings []ending
		starts  []Start
	)
	p.numbers = map[uint64]uint64{}
	for i := range p.history {
		call := &p.history[i]
		if !p.includes(call.Route) {
			continue
		}
		start := call.Start
		if p.selective() {
			start = p.renumber(start, !call.ended)
		}
		if starts = append(starts, start); call.ended {
			endings = append(endings, ending{call.At + call.latency, End{Number: start.Number, Latency: call.latency, Succeeded: call.succeeded}})
		}
	}
	if len(starts) == 0 {
		return
	}
	slices.SortFunc(endings, func(a, b ending) int { return cmp.Compare(a.at, b.at) })
	all, inFlight := starts, 0
	for at := max(starts[0].At, now-replayTime); at < now+replayStep; at += replayStep {
		s := Sample{Now: min(at, now)}
		for {
			starting := len(starts) > 0 && starts[0].At <= s.Now
			ending := len(endings) > 0 && endings[0].at <= s.Now
			if starting && (!ending || starts[0].At <= endings[0].at) {
				inFlight++
				starts[0].Level = inFlight
				s.Started, starts = append(s.Started, starts[0]), starts[1:]
				s.Admitted++
				continue
			}
			if !ending {
				break
			}
			end := endings[0].End
			end.Level = all[end.Number-all[0].Number].Level
			s.Ended, endings, inFlight = append(s.Ended, end), endings[1:], inFlight-1
			if end.Succeeded {
				s.Succeeded++
			}
		}
		s.InFlight = inFlight
		step(s)
	}
}
