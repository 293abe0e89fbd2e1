// Package sidecar serves an [adaptive.Limiter] over HTTP, for services in any
// language: decisions on one listener, and status and metrics on another.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/internal/adapter/admintoken"
)

// The bounds to give [connlimit] for the two listeners.
const (
	MaxConnections      = 16384
	MaxAdminConnections = 1024
)

const (
	// maxHeadBytes holds the longest resource and key with every byte escaped.
	maxHeadBytes = 32 << 10
	maxBodyBytes = 256 << 10
	// At most maxLargeBodies bodies over largeBodyBytes are in memory at once.
	largeBodyBytes = 32 << 10
	maxLargeBodies = 64

	readTimeout  = 10 * time.Second
	writeTimeout = 10 * time.Second
	// idleTimeout outlasts the pools of common clients. If the server closed
	// first, a call could race with the close and fail.
	idleTimeout = 2 * time.Hour
	// lastAnswerTime is the end of a shutdown, kept for refusing the calls that still wait.
	lastAnswerTime = time.Second
)

// Config holds a Sidecar's settings. Every field but AdminToken is needed.
type Config struct {
	// LeaseTimeout is the life of a lease whose call chose none.
	LeaseTimeout time.Duration
	MaxLeases    int
	// ShutdownTimeout is how long Serve waits for the calls in flight.
	ShutdownTimeout time.Duration
	Logger          *slog.Logger
	// AdminToken opens the admin listener to callers from off loopback.
	AdminToken string
}

// Validate names each setting that is wrong by its flag.
func (c Config) Validate() error {
	_, tokenErr := admintoken.Parse(c.AdminToken)
	errs := []error{tokenErr}
	if !isLeaseTTL(c.LeaseTimeout) {
		errs = append(errs, fmt.Errorf("lease-timeout is %v, and must be %s", c.LeaseTimeout, leaseTTLRange))
	}
	if c.MaxLeases < 1 || c.MaxLeases > mostLeases {
		errs = append(errs, fmt.Errorf("max-leases is %d, and must be from 1 to %d", c.MaxLeases, mostLeases))
	}
	if c.ShutdownTimeout < 0 {
		errs = append(errs, fmt.Errorf("shutdown-timeout is %v, and must not be negative", c.ShutdownTimeout))
	}
	return errors.Join(errs...)
}

// Sidecar is the daemon's two HTTP servers.
type Sidecar struct {
	limiter    *adaptive.Limiter
	config     Config
	leases     *leases
	workspaces sync.Pool
	// largeBodies holds a token for each one in memory.
	largeBodies chan struct{}

	fullWarning, pathWarning rate.Sometimes
}

// isDue lets its caller log outside warning's lock, since the log may block.
func isDue(warning *rate.Sometimes) (due bool) {
	warning.Do(func() { due = true })
	return due
}

// New returns a Sidecar for l, which should have [MaxLeaseTTL] as its lease timeout.
func New(l *adaptive.Limiter, config Config) (*Sidecar, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	return &Sidecar{
		limiter:     l,
		config:      config,
		leases:      newLeases(config.MaxLeases),
		workspaces:  sync.Pool{New: func() any { return new(workspace) }},
		largeBodies: make(chan struct{}, maxLargeBodies),
		fullWarning: rate.Sometimes{Interval: warnEvery},
		pathWarning: rate.Sometimes{Interval: warnEvery},
	}, nil
}

// Serve answers on both listeners until ctx ends or one of them fails. Then it
// closes them, finishes the calls in flight within the time limit, and ends the
// leases still held. It returns an error only if a listener failed.
func (s *Sidecar) Serve(ctx context.Context, decisions, admin net.Listener, shown ...adaptiveadmin.Option) error {
	dashboard, err := adaptiveadmin.New(s.limiter, append(shown, adaptiveadmin.WithToken(s.config.AdminToken))...)
	if err != nil {
		return err
	}
	defer dashboard.Close()
	// What the servers log is one client's mistake, which a busy client would repeat without end.
	serverLog := slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelDebug)
	decisionServer := &fasthttp.Server{
		Handler:                      s.Route,
		ErrorHandler:                 answerUnreadable,
		Logger:                       serverLog,
		SecureErrorLogMessage:        true,
		Concurrency:                  2 * MaxConnections, // a worker outlasts its connection
		ReadBufferSize:               maxHeadBytes,
		MaxRequestBodySize:           maxBodyBytes,
		StreamRequestBody:            true, // /auth discards a body of any size
		ReadTimeout:                  readTimeout,
		IdleTimeout:                  idleTimeout,
		DisablePreParseMultipartForm: true,
		LazyRequestTime:              true,
		NoDefaultServerHeader:        true,
		NoDefaultContentType:         true,
		CloseOnShutdown:              true,
	}
	adminServer := &http.Server{
		Handler:        s.adminHandler(dashboard),
		ErrorLog:       slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
		MaxHeaderBytes: maxHeadBytes,
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	shuttingDown, endWaits := context.WithCancel(context.Background())
	defer endWaits()
	var accepting sync.WaitGroup
	var decisionsErr, adminErr error
	accepting.Go(func() {
		defer stop()
		decisionsErr = decisionServer.Serve(callerListener{decisions, shuttingDown})
	})
	accepting.Go(func() {
		defer stop()
		if err := adminServer.Serve(admin); !errors.Is(err, net.ErrClosed) {
			adminErr = err
		}
	})
	<-ctx.Done()

	// fasthttp misses a shutdown that comes before its Serve has begun, so the
	// listeners are closed here. The servers then report that they already were.
	decisions.Close()
	admin.Close()
	accepting.Wait()

	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.ShutdownTimeout)
	defer cancel()
	defer time.AfterFunc(s.config.ShutdownTimeout-min(s.config.ShutdownTimeout/2, lastAnswerTime), endWaits).Stop()
	if err := errors.Join(decisionServer.ShutdownWithContext(limit), adminServer.Shutdown(limit)); errors.Is(err, context.DeadlineExceeded) {
		s.config.Logger.Warn("gave up on the calls still in flight", "shutdown_timeout", s.config.ShutdownTimeout.String())
	}
	adminServer.Close()
	s.leases.close()
	return errors.Join(decisionsErr, adminErr)
}
