// Package hiddenlimit models the limits of a third-party API, for tests and benchmarks
// of the clients that must find them. It shares no code with the product's limiters.
package hiddenlimit

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// Kind is how a limit is enforced.
type Kind string

// The kinds.
const (
	Bucket Kind = "bucket"
	Window Kind = "window"
	AtOnce Kind = "at once"
)

// Spec describes an API.
type Spec struct {
	Kind Kind
	// Limit is in calls a second, or in calls at once.
	Limit float64
	// Burst is a bucket's size.
	Burst float64
	// Window is a fixed window's length, and Phase how far into one the run starts.
	Window, Phase time.Duration
	// Latency is the mean time of a call's work, which varies by half either way.
	Latency time.Duration
	// Trip is the time to the API and back, in a run on fake time. The way there varies by a twenty-fifth.
	Trip time.Duration
	// Outage is for how long, from half way through the run, every call is refused.
	Outage time.Duration
	// Noise is the share of calls that are refused at random.
	Noise float64
	// Then, unless it is 0, is the Limit from half way through the run.
	Then float64
	// Status is that of a refusal over HTTP. The default is 429.
	Status int
	Hint   Hint
}

func (s Spec) String() string {
	text := fmt.Sprintf("%v/s, burst %v", s.Limit, s.Burst)
	switch s.Kind {
	case Window:
		text = fmt.Sprintf("%v per %v", s.Limit*s.Window.Seconds(), s.Window)
	case AtOnce:
		text = fmt.Sprintf("%v at once", s.Limit)
	}
	if s.Phase > 0 {
		text += fmt.Sprintf(", begun %v before", s.Phase)
	}
	if s.Then > 0 {
		text += fmt.Sprintf(", then ×%.2g", s.Then/s.Limit)
	}
	if s.Outage > 0 {
		text += fmt.Sprintf(", down for %v", s.Outage)
	}
	if s.Noise > 0 {
		text += fmt.Sprintf(", noise %v", s.Noise)
	}
	if s.Status != 0 {
		text += fmt.Sprint(", with ", s.Status)
	}
	if s.Hint != "" {
		text += ", with " + string(s.Hint)
	}
	return text
}

// allows returns the calls that the limit allows in a run, without a first burst.
func (s Spec) allows(length time.Duration) float64 {
	rate := s.Limit
	if s.Then > 0 {
		rate = (rate + s.Then) / 2
	}
	if s.Kind == AtOnce {
		rate /= (s.Latency + s.Trip).Seconds()
	}
	return rate * (length - s.Outage).Seconds()
}

// API enforces a Spec for one run. It is safe for concurrent use.
type API struct {
	spec   Spec
	start  time.Time
	length time.Duration

	mu       sync.Mutex
	random   *rand.Rand
	tokens   float64
	filledAt time.Duration
	window   time.Duration
	inFlight int
}

// New starts a run of the given length.
func New(spec Spec, length time.Duration, seed uint64) *API {
	return &API{spec: spec, start: time.Now(), length: length, random: rand.New(rand.NewPCG(seed, 0)), tokens: spec.Burst, window: -1}
}

// Answer is what the API could tell a caller. Limit, Remaining and Reset are of a bucket or window.
type Answer struct {
	Accepted         bool
	Limit, Remaining int
	// Reset is the time until the whole quota is back or, for a refusal, until a call would pass.
	// It is rounded up to a second, as in a header.
	Reset time.Duration
}

// Call returns after the trip if it is refused, and otherwise after its work too.
func (a *API) Call() Answer {
	time.Sleep(a.wayThere())
	defer time.Sleep(a.spec.Trip / 2)
	answer, work := a.admit()
	if answer.Accepted {
		time.Sleep(work)
		a.mu.Lock()
		defer a.mu.Unlock()
		a.inFlight--
	}
	return answer
}

func (a *API) wayThere() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Duration((0.49 + 0.02*a.random.Float64()) * float64(a.spec.Trip))
}

func (a *API) admit() (answer Answer, work time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s, now := a.spec, time.Since(a.start)
	if s.Then > 0 && now >= a.length/2 {
		s.Limit = s.Then
	}
	switch s.Kind {
	case Bucket:
		a.tokens, a.filledAt = min(s.Burst, a.tokens+s.Limit*(now-a.filledAt).Seconds()), now
		missing := s.Burst + 1 - a.tokens
		if a.tokens < 1 {
			missing = 1 - a.tokens
		}
		answer.Reset = time.Duration(missing / s.Limit * float64(time.Second))
	case Window:
		if window := (now + s.Phase) / s.Window; window != a.window {
			a.window, a.tokens = window, math.Round(s.Limit*s.Window.Seconds())
		}
		answer.Reset = s.Window - (now+s.Phase)%s.Window
	case AtOnce:
		a.tokens = s.Limit - float64(a.inFlight)
	}
	down := now >= a.length/2 && now < a.length/2+s.Outage
	if answer.Accepted = !down && a.tokens >= 1 && a.random.Float64() >= s.Noise; answer.Accepted {
		a.tokens--
		a.inFlight++
	}
	answer.Limit, answer.Remaining = int(s.Limit*cmp.Or(s.Window, time.Second).Seconds()), int(a.tokens)
	answer.Reset = (answer.Reset + time.Second - 1).Truncate(time.Second)
	return answer, time.Duration((0.5 + a.random.Float64()) * float64(s.Latency))
}
