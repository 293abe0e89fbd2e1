// Package pace holds outgoing calls to the limits that their servers enforce. The
// HTTP transport and the gRPC client interceptors share it.
//
// A server tells of a limit in three ways, and each has its answer:
//
//   - It asks for a wait. That is a pause (pauses.go).
//   - It says how much of a quota remains. That is an allowance (allowance.go).
//   - It only refuses. Then the limit is estimated (estimator.go), as a rate (rate.go)
//     or as a cap on calls at once (concurrency.go), unless the refusals are noise (noise.go).
//
// A destination is one server. An account is its calls with one credential, and a
// flow is an account's calls with one key to one endpoint. A throttle holds back the
// flows that seem to share a limit (account.go), and its waiters stand in a fair
// queue (queue.go). A destination's lock guards all of these. Until its server
// tells of a limit, a destination only counts calls.
package pace

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// These bound one Pacer's memory. What does not fit is not remembered, and a call
// that cannot wait is refused.
const (
	maxDestinations = 4096
	maxPauses       = 4096
	maxFlows        = 16_384
	// maxWaiters is as many as may wait in a Limiter.
	maxWaiters = 100_000
)

// sweepInterval keeps the search for what has expired off most calls.
const sweepInterval = time.Second

// Call is an outgoing call.
type Call struct {
	Destination string
	Request     adaptive.Request
	// Method and Path name the endpoint.
	Method, Path string
	// Credentials are those that the call's context does not hold.
	Credentials Credentials
}

// Credentials is what a server may tell its callers apart by.
type Credentials struct{ Host, Authorization, APIKey string }

// Config sets up a [Pacer].
type Config struct {
	Limiter *adaptive.Limiter
	// Waiting has calls wait until their context ends, and not only for a moment.
	Waiting bool
	// CredentialsIn, if set, replaces a Call's Credentials. It is not called while nothing is paced.
	CredentialsIn func(context.Context) Credentials
}

// Pacer admits outgoing calls. It is safe for concurrent use, and starts no goroutine.
type Pacer struct {
	config Config
	seed   maphash.Seed
	start  time.Time

	pauses, flows, waiters budget

	mu           sync.RWMutex
	destinations map[string]*destination
	sweepAt      atomic.Int64
}

// budget counts the entries of one kind over all destinations.
type budget struct{ used atomic.Int64 }

func (b *budget) take(most int64) bool {
	if b.used.Add(1) > most {
		b.giveBack(1)
		return false
	}
	return true
}

func (b *budget) giveBack(n int) { b.used.Add(int64(-n)) }

// New returns a Pacer that knows of no limit.
func New(config Config) *Pacer {
	return &Pacer{config: config, seed: maphash.MakeSeed(), start: time.Now(), destinations: map[string]*destination{}}
}

func (p *Pacer) now() time.Duration { return time.Since(p.start) }

// Admit takes a call through its server's limits and then through the Limiter, whose
// answer it returns. If the error is nil, send the call and report to both the
// Decision and the Ticket. Otherwise the Ticket only says whether it was HeldBack.
func (p *Pacer) Admit(ctx context.Context, call *Call) (adaptive.Decision, Ticket, error) {
	l, to := p.config.Limiter, p.destination(call.Destination)
	for {
		t := Ticket{destination: to}
		if hold, err := t.awaitTurn(ctx, call); err != nil {
			return adaptive.Decision{}, Ticket{}, err
		} else if hold.cause != nil {
			if d, err := l.Refuse(call.Request, hold.cause, hold.wait); err != nil {
				return d, Ticket{HeldBack: errors.Is(err, hold.cause)}, err
			}
		}
		admit := l.AdmitTo
		if p.config.Waiting {
			admit = l.WaitTo
		}
		d, err := admit(ctx, call.Destination, call.Request)
		if err != nil {
			t.giveUpTurn()
			return d, Ticket{}, err
		}
		if t.begin(ctx, call) {
			return d, t, nil
		}
		// The server refused another call while this one waited in the Limiter. To keep
		// the slot through a second wait would look like a delay in the server.
		d.Withdraw()
	}
}

// destination returns nil if there are too many in use.
func (p *Pacer) destination(name string) *destination {
	p.mu.RLock()
	to, crowded := p.destinations[name], len(p.destinations) >= maxDestinations
	p.mu.RUnlock()
	if to != nil {
		return to
	}
	if crowded {
		p.sweep(p.now())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if to = p.destinations[name]; to == nil && len(p.destinations) < maxDestinations {
		to = &destination{pacer: p}
		p.destinations[strings.Clone(name)] = to
	}
	return to
}

// sweep forgets what has expired. No destination's lock may be held.
func (p *Pacer) sweep(now time.Duration) {
	if due := p.sweepAt.Load(); int64(now) < due || !p.sweepAt.CompareAndSwap(due, int64(now+sweepInterval)) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	crowded := len(p.destinations) >= maxDestinations
	maps.DeleteFunc(p.destinations, func(_ string, to *destination) bool {
		return !to.sweep(now) && crowded && to.meter.inFlight.Load() == 0
	})
}
