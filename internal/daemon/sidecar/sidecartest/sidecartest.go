// Package sidecartest runs a daemon for the tests of what calls one.
package sidecartest

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/sidecar"
	"github.com/adaptived/adaptived/signals"
)

// noLoad keeps the test machine's load out of the results.
type noLoad struct{}

func (noLoad) Read() signals.Reading { return signals.Reading{} }

// Daemon is a Sidecar and its Limiter.
type Daemon struct {
	*sidecar.Sidecar
	Limiter *adaptive.Limiter
}

// New returns a Daemon that lasts as long as the test.
func New(t *testing.T, p adaptive.Policy, options ...adaptive.Option) Daemon {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	l, err := adaptive.New(append(options, adaptive.WithPolicy(p), adaptive.WithSignals(noLoad{}), adaptive.WithLogger(quiet))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	s, err := sidecar.New(l, sidecar.Config{LeaseTimeout: time.Hour, MaxLeases: 100, ShutdownTimeout: time.Second, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	return Daemon{s, l}
}

// Start serves decisions at a loopback address, until stop or the end of the test.
func (d Daemon) Start(t *testing.T) (address string, stop func()) {
	decisions, admin, served := Listen(t), Listen(t), make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	go func() { served <- d.Serve(ctx, decisions, admin) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return decisions.Addr().String(), stop
}

// Listen opens a loopback port. Until something serves it, it stands for a daemon that hangs.
func Listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}
