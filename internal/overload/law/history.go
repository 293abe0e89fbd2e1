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
)

// history has the latest timed calls, in order of their numbers. It is empty in a pool with no routes.
type history struct{ calls []entry }

// record adds a sample. calm says that no call is likely to have queued.
func (h *history) record(s Sample, calm bool) {
	if len(h.calls) > historyCalls {
		h.calls = h.calls[:copy(h.calls, h.calls[len(h.calls)-historyCalls/2:])]
	}
	for _, start := range s.Started {
		if start.Route != nil || len(h.calls) > 0 {
			h.calls = append(h.calls, entry{Start: start})
		}
	}
	for _, end := range s.Ended {
		if len(h.calls) == 0 || end.Number < h.calls[0].Number {
			continue
		}
		call := &h.calls[end.Number-h.calls[0].Number]
		call.end(end)
		if r := call.Route; r != nil && end.Succeeded && (calm && r.Lane() == Spared || !r.hasBaseline()) {
			r.learn(end.Latency, s.Now)
		}
	}
}

// forget makes a route's past calls into instant failures, which say nothing, and has its baseline learned again.
func (h *history) forget(r *Route) {
	r.calls, r.variance = 0, 0
	for i := range h.calls {
		if h.calls[i].Route == r && h.calls[i].ended {
			h.calls[i].end(End{})
		}
	}
}

// hasStreams reports whether a lane has a route that holds its streams.
func (h *history) hasStreams(p *scope, lane Lane) bool {
	return slices.ContainsFunc(h.calls, func(call entry) bool { return call.Route.HoldsStreams() && p.laneOf(call.Route) == lane })
}

// excerpt picks one lane's calls out of the pool's samples.
type excerpt struct {
	lane Lane
	// numbers gives the lane's running calls numbers with no gaps, which pendingCalls needs.
	numbers    map[uint64]uint64
	lastNumber uint64
	// last keeps the memory of the last sample.
	last Sample
}

// of returns the lane's part of a sample.
func (x *excerpt) of(p *scope, s Sample) Sample {
	if !p.selective && x.lane == 0 {
		return s
	}
	in := s
	in.Traffic, in.Started, in.Ended, in.Streams = s.Lanes[x.lane], x.last.Started[:0], x.last.Ended[:0], x.last.Streams[:0]
	for _, start := range s.Started {
		if p.laneOf(start.Route) == x.lane {
			in.Started = append(in.Started, x.renumber(start, true))
		}
	}
	for _, end := range s.Ended {
		if number, included := x.numbers[end.Number]; included {
			delete(x.numbers, end.Number)
			end.Number = number
			in.Ended = append(in.Ended, end)
		}
	}
	for _, end := range s.Streams {
		if p.laneOf(end.Route) == x.lane {
			in.Streams = append(in.Streams, end)
		}
	}
	x.last = in
	return in
}

func (x *excerpt) renumber(start Start, running bool) Start {
	if x.lastNumber++; running {
		x.numbers[start.Number] = x.lastNumber
	}
	start.Number = x.lastNumber
	return start
}

// replay gives step the samples of the last few seconds, as they would have been
// with the routes that the lane has now.
func (x *excerpt) replay(p *scope, now time.Duration, step func(Sample)) {
	type ending struct {
		at time.Duration
		End
	}
	var (
		endings []ending
		starts  []Start
	)
	x.numbers = map[uint64]uint64{}
	for i := range p.history.calls {
		call := &p.history.calls[i]
		if p.laneOf(call.Route) != x.lane {
			continue
		}
		start := call.Start
		if p.selective {
			start = x.renumber(start, !call.ended)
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
				starts[0].Concurrency = inFlight
				s.Started, starts = append(s.Started, starts[0]), starts[1:]
				s.Admitted++
				continue
			}
			if !ending {
				break
			}
			end := endings[0].End
			end.Concurrency = all[end.Number-all[0].Number].Concurrency
			s.Ended, endings, inFlight = append(s.Ended, end), endings[1:], inFlight-1
			if end.Succeeded {
				s.Succeeded++
			}
		}
		s.InFlight = inFlight
		step(s)
	}
}
