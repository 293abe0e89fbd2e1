package adaptivehttp

import (
	"hash/maphash"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/reply"
)

const (
	// longestPause keeps one mistaken header from stopping the calls to a host for days.
	longestPause = 5 * time.Minute
	// Past maxPauses in force, a Retry-After is passed on but not remembered.
	maxPauses = 4096
	// Once pathsForHost paths are paused in a row, with no other answer between, all that caller's paths are.
	pathsForHost = 3
)

// outgoing is a call as pauses sees it.
type outgoing struct {
	sent      *http.Request
	host      string
	described *adaptive.Request
}

// scope is a hash of what a pause covers. A server does not say whose quota is spent
// or which route is down, so at first it is one caller's calls to one path.
type scope struct{ caller, path uint64 }

// everyPath is the path of a pause that covers the caller's whole host.
const everyPath = 0

type pause struct {
	until time.Duration
	cause error
	// streak counts the paths paused in a row. An everyPath pause applies once it reaches pathsForHost.
	streak int
}

// pauses remembers the Retry-After of recent answers.
type pauses struct {
	seed  maphash.Seed
	start time.Time
	// lastEnd spares calls the hashing and the lock while nothing is paused.
	lastEnd atomic.Int64

	mu      sync.Mutex
	inForce map[scope]pause
	sweepAt time.Duration
}

func newPauses() *pauses {
	return &pauses{seed: maphash.MakeSeed(), start: time.Now(), inForce: map[scope]pause{}}
}

func (p *pauses) scopesOf(call outgoing) (narrow, wide scope) {
	path := call.described.Resource
	if path == call.host {
		path = call.sent.URL.Path
	}
	header := call.sent.Header
	caller := maphash.Comparable(p.seed, [...]string{call.host, call.sent.Host, call.described.Key, header.Get("Authorization"), header.Get("X-Api-Key")})
	return scope{caller, maphash.String(p.seed, path) | 1}, scope{caller, everyPath}
}

// remaining returns how long call must still wait, which is 0 or less if it may go.
func (p *pauses) remaining(call outgoing) (wait time.Duration, cause error) {
	now := time.Since(p.start)
	if int64(now) >= p.lastEnd.Load() {
		return 0, nil
	}
	narrow, wide := p.scopesOf(call)
	p.mu.Lock()
	defer p.mu.Unlock()
	longest := p.inForce[narrow]
	if all := p.inForce[wide]; all.streak >= pathsForHost && all.until > longest.until {
		longest = all
	}
	return longest.until - now, longest.cause
}

// note records the pause that an answer asks for. Any other answer ends the caller's streak.
func (p *pauses) note(call outgoing, response *http.Response) {
	now := time.Since(p.start)
	wait, cause := pauseAskedBy(response)
	if wait <= 0 && int64(now) >= p.lastEnd.Load() {
		return
	}
	narrow, wide := p.scopesOf(call)
	p.mu.Lock()
	defer p.mu.Unlock()
	all := p.inForce[wide]
	if wait <= 0 {
		if all.streak < pathsForHost {
			delete(p.inForce, wide)
		}
		return
	}
	asked, before := pause{until: now + wait, cause: cause}, p.inForce[narrow]
	if asked.until > before.until {
		p.putLocked(narrow, asked, now)
	}
	if all.until <= now {
		all = asked
	}
	if before.until <= now && all.streak < pathsForHost {
		p.putLocked(wide, pause{until: min(all.until, asked.until), cause: cause, streak: all.streak + 1}, now)
	}
}

func (p *pauses) putLocked(s scope, asked pause, now time.Duration) {
	if now >= p.sweepAt {
		p.sweepAt = now + time.Second
		maps.DeleteFunc(p.inForce, func(_ scope, old pause) bool { return old.until <= now })
	}
	if _, known := p.inForce[s]; known || len(p.inForce) < maxPauses {
		p.inForce[s] = asked
		p.lastEnd.Store(max(p.lastEnd.Load(), int64(asked.until)))
	}
}

func pauseAskedBy(response *http.Response) (wait time.Duration, cause error) {
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		cause = adaptive.ErrLimited
	case http.StatusServiceUnavailable:
		cause = adaptive.ErrOverloaded
	default:
		return 0, nil
	}
	// A server that sheds is working at its capacity, and a pause would leave it idle.
	// It answers 503 itself, and 429 through a gateway.
	if reasonIn(response.Header) == "overload" {
		return 0, nil
	}
	return retryAfter(response.Header), cause
}

// retryAfter is 0 or less for a header that is absent, malformed or in the past.
func retryAfter(header http.Header) time.Duration {
	// A wait of a millisecond, rounded up to a second, would leave most of a quota unused.
	if millis, err := strconv.ParseUint(header.Get(reply.RetryAfterMsHeader), 10, 32); err == nil {
		return min(time.Duration(millis)*time.Millisecond, longestPause)
	}
	value := header.Get("Retry-After")
	if strings.Trim(value, "0123456789") == "" {
		seconds, _ := strconv.ParseUint(value, 10, 32) // the largest, if there are too many digits
		return min(time.Duration(seconds)*time.Second, longestPause)
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's own clock gives the right wait even if it is wrong.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(then.Sub(now), 0), longestPause)
}
