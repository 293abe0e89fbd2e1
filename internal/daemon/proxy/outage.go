package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/internal/daemon/connlimit"
)

const (
	// outageAfter failures to connect, with no answer between them, begin an outage.
	outageAfter = 20
	redialEvery = 250 * time.Millisecond
)

// outage is a breaker for the upstream as a whole. The limiter's breakers go by
// resource and key, so they never open if each path holds an id. This one counts only
// failures to connect, which nothing in a request can cause: no client can use it
// to close the service for the others.
type outage struct {
	lifetime context.Context
	address  string
	logger   *slog.Logger

	failures atomic.Int64
	open     atomic.Bool
	// lastFailure is nil if a connection or an answer has come since.
	lastFailure atomic.Pointer[adaptiveadmin.ConnectFailure]

	// mu orders the start of a redial with wait.
	mu        sync.Mutex
	redialing sync.WaitGroup
}

func (o *outage) retryAfter() time.Duration {
	if o.open.Load() {
		return time.Second
	}
	return 0
}

func (o *outage) connect(ctx context.Context) (net.Conn, error) {
	conn, err := connlimit.Dial(ctx, &net.Dialer{Timeout: connectTimeout}, o.address)
	switch {
	case err == nil:
		o.alive()
	case ctx.Err() == nil && !lacksDescriptors(err):
		o.lastFailure.Store(&adaptiveadmin.ConnectFailure{At: time.Now(), Err: err})
		o.failures.Add(1)
	}
	return conn, err
}

// lacksDescriptors reports a failure to connect that says nothing of the upstream.
func lacksDescriptors(err error) bool {
	return errors.Is(err, connlimit.ErrNoDescriptor) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func (o *outage) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := o.connect(ctx)
	if err != nil && o.failures.Load() >= outageAfter {
		o.begin(err)
	}
	return conn, err
}

// alive notes a connection or an answer.
func (o *outage) alive() {
	if o.failures.Load() != 0 {
		o.failures.Store(0)
		o.lastFailure.Store(nil)
	}
}

func (o *outage) begin(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lifetime.Err() == nil && o.open.CompareAndSwap(false, true) {
		o.logger.Warn("the upstream takes no connections: refusing calls until it does", "error", cause)
		o.redialing.Go(o.redial)
	}
}

// redial ends the outage as soon as it can, and risks no client's call to find out.
func (o *outage) redial() {
	for o.failures.Load() != 0 {
		select {
		case <-o.lifetime.Done():
			return
		case <-time.After(redialEvery):
		}
		if conn, err := o.connect(o.lifetime); err == nil {
			conn.Close()
		}
	}
	o.logger.Info("the upstream takes connections again")
	o.open.Store(false)
}

func (o *outage) wait() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.redialing.Wait()
}
