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
		if call.ended {
			continue
		}
		call.end(end)
		if r := call.Route; r != nil && end.Succeeded && (calm && r.Lane() == Spared || !r.hasBaseline()) {
			r.learn(end.Latency, s.Now)
		}
	}
}

// shiftTails rewrites a route's calls for its new tail, and has its baseline learned again.
// Those from when its streams held no slots say nothing of the present ones.
func (h *history) shiftTails(r *Route, before time.Duration) {
	r.calls, r.variance = 0, 0
	for i := range h.calls {
		call := &h.calls[i]
		switch by := r.streams.tail - before; {
		case call.Route != r:
		case before == 0 || r.streams.tail == 0:
			call.end(End{})
		case call.Tail > 0:
			by = max(by, -call.Tail)
			call.Tail, call.latency = call.Tail+by, call.latency+by
		}
	}
}

// excerpt picks one lane's calls out of the pool's samples.
type excerpt struct {
	lane Lane
	// numbers gives the lane's running calls numbers with no gaps, which the ledger needs.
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
	in.Traffic, in.Started, in.Ended = s.Lanes[x.lane], x.last.Started[:0], x.last.Ended[:0]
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
	var (
		calls   []entry
		moments []moment
	)
	x.numbers = map[uint64]uint64{}
	for _, call := range p.history.calls {
		if p.laneOf(call.Route) != x.lane {
			continue
		}
		if p.selective {
			call.Start = x.renumber(call.Start, !call.ended)
		}
		moments = append(moments, moment{call.At, len(calls), admitted})
		if call.ended {
			moments = append(moments, moment{call.At + call.latency - call.Tail, len(calls), timed}, moment{call.At + call.latency, len(calls), left})
		}
		calls = append(calls, call)
	}
	if len(calls) == 0 {
		return
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.kind, b.kind)) })
	inFlight := 0
	for at := max(calls[0].At, now-replayTime); at < now+replayStep; at += replayStep {
		s := Sample{Now: min(at, now)}
		for ; len(moments) > 0 && moments[0].at <= s.Now; moments = moments[1:] {
			switch call := &calls[moments[0].call]; moments[0].kind {
			case admitted:
				inFlight++
				call.Level = inFlight
				s.Started = append(s.Started, call.Start)
				s.Admitted++
			case timed:
				s.Ended = append(s.Ended, End{Number: call.Number, Level: call.Level, Latency: call.latency, Tail: call.Tail, Succeeded: call.succeeded})
			case left:
				if inFlight--; call.succeeded {
					s.Succeeded++
				}
			}
		}
		s.InFlight = inFlight
		step(s)
	}
}

// moment is one thing that happened to a call, which is given by its position.
type moment struct {
	at   time.Duration
	call int
	kind momentKind
}

type momentKind uint8

// A call leaves as it is timed, unless it is a stream.
const (
	admitted momentKind = iota
	timed
	left
)
