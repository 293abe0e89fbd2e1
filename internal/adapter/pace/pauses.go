package pace

import (
	"maps"
	"time"
)

// Once pathsForHost paths are paused in a row, with no other answer between, all that caller's paths are.
const pathsForHost = 3

// pauses remembers the waits that a server has asked for. It does not say whose quota
// is spent or which route is down, so at first a pause covers one caller's calls to one path.
type pauses map[pauseScope]pause

type pauseScope struct{ caller, path uint64 }

// everyPath is the path of a pause that covers the caller's whole host. No path's hash is even.
const everyPath = 0

type pause struct {
	until time.Duration
	cause error
	// streak counts the paths paused in a row. An everyPath pause applies once it reaches pathsForHost.
	streak int
}

func (p pauses) holdOn(s scope, now time.Duration) hold {
	longest := p[pauseScope{s.caller, s.path}]
	if all := p[pauseScope{s.caller, everyPath}]; all.streak >= pathsForHost && all.until > longest.until {
		longest = all
	}
	if longest.until <= now {
		return hold{}
	}
	return hold{longest.cause, longest.until - now}
}

// note records the pause that an answer asks for. Any other answer ends the caller's streak.
func (p *pauses) note(s scope, a Answer, now time.Duration, room *budget) {
	narrow, wide := pauseScope{s.caller, s.path}, pauseScope{s.caller, everyPath}
	all := (*p)[wide]
	if a.RetryAfter <= 0 {
		if all.streak > 0 && all.streak < pathsForHost {
			delete(*p, wide)
			room.giveBack(1)
		}
		return
	}
	asked, before := pause{until: now + a.RetryAfter, cause: a.cause()}, (*p)[narrow]
	if asked.until > before.until {
		p.put(narrow, asked, room)
	}
	if all.until <= now {
		all = asked
	}
	if before.until <= now && all.streak < pathsForHost {
		p.put(wide, pause{until: min(all.until, asked.until), cause: asked.cause, streak: all.streak + 1}, room)
	}
}

func (p *pauses) put(s pauseScope, asked pause, room *budget) {
	if _, known := (*p)[s]; !known && !room.take(maxPauses) {
		return
	}
	if *p == nil {
		*p = pauses{}
	}
	(*p)[s] = asked
}

func (p pauses) sweep(now time.Duration, room *budget) {
	before := len(p)
	maps.DeleteFunc(p, func(_ pauseScope, old pause) bool { return old.until <= now })
	room.giveBack(before - len(p))
}
