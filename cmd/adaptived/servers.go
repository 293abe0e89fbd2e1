package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/connlimit"
	"github.com/adaptived/adaptived/internal/daemon/envoy"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar"
	"github.com/adaptived/adaptived/internal/daemon/sidecar/rawsocket"
)

// publicShutdownDelay gives Kubernetes the time to take a pod out of its Service.
const publicShutdownDelay = 3 * time.Second

// publicServer is a server that takes calls from outside the service.
type publicServer interface {
	Serve(net.Listener) error
	// Drain fails the readiness check, and goes on serving.
	Drain()
	Shutdown(context.Context) error
}

// servers runs and stops all that the daemon serves.
type servers struct {
	limiter        *adaptive.Limiter
	logger         *slog.Logger
	delay, timeout time.Duration

	sidecar          *sidecar.Sidecar
	decisions, admin net.Listener
	public           map[publicServer]net.Listener

	listeners   []net.Listener
	connections *connlimit.Group
	// addresses are attributes for the log.
	addresses []slog.Attr
}

// openServers listens on every address before any is served, so that a busy port
// stops the daemon with no call taken.
func openServers(s *settings, limiter *adaptive.Limiter, logger *slog.Logger) (_ *servers, err error) {
	all := &servers{limiter: limiter, logger: logger, delay: s.shutdownDelay, timeout: s.sidecar.ShutdownTimeout, public: map[publicServer]net.Listener{}}
	all.connections = connlimit.NewGroup(logger)
	defer func() {
		if err != nil {
			all.closeListeners()
		}
	}()
	s.sidecar.Logger, s.proxy.Logger = logger, logger
	var reverse *proxy.Server
	var sidecarErr, proxyErr error
	all.sidecar, sidecarErr = sidecar.New(limiter, s.sidecar)
	if s.flags.Changed("upstream") {
		reverse, proxyErr = proxy.New(limiter, s.proxy)
	} else if s.flags.Changed("proxy-listen") {
		proxyErr = errors.New("--proxy-listen is set, but there is no proxy without --upstream")
	}
	if all.delay < 0 {
		err = fmt.Errorf("shutdown-delay is %v, and must not be negative", all.delay)
	}
	if err = errors.Join(sidecarErr, proxyErr, err); err != nil {
		return nil, err
	}

	if all.decisions, err = all.listen("listen", "listen", s.listen, httpBound(sidecar.MaxConnections)); err != nil {
		return nil, err
	}
	if all.admin, err = all.listen("admin-listen", "admin_listen", s.adminListen, httpBound(sidecar.MaxAdminConnections)); err != nil {
		return nil, err
	}
	if reverse != nil {
		bound := httpBound(proxy.MaxConnections)
		bound.Upstream = true
		if all.public[reverse], err = all.listen("proxy-listen", "proxy_listen", s.proxyListen, bound); err != nil {
			return nil, err
		}
		if err = reverse.CheckListener(all.public[reverse].Addr()); err != nil {
			return nil, err
		}
		all.addresses = append(all.addresses, slog.String("upstream", reverse.Upstream()))
	}
	if s.grpcListen != "" {
		listener, err := all.listen("grpc-listen", "grpc_listen", s.grpcListen, connlimit.Bound{Connections: envoy.MaxConnections})
		if err != nil {
			return nil, err
		}
		all.public[envoy.NewServer(limiter, logger)] = listener
	}
	if len(all.public) > 0 && !s.flags.Changed("shutdown-delay") {
		all.delay = publicShutdownDelay
	}
	return all, nil
}

func httpBound(connections int) connlimit.Bound {
	return connlimit.Bound{Connections: connections, Refusal: connlimit.HTTPRefusal}
}

func (all *servers) listen(flag, attribute, address string, bound connlimit.Bound) (net.Listener, error) {
	listener, err := listen(flag, address)
	if err != nil {
		return nil, err
	}
	all.listeners, all.addresses = append(all.listeners, listener), append(all.addresses, slog.String(attribute, listener.Addr().String()))
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && (flag == "listen" || flag == "grpc-listen") {
		all.logger.Warn("whoever can reach this address can spend any key's quota: keep it on a private network", "flag", "--"+flag, "address", tcp.String())
	}
	if flag == "listen" { // the other servers do too much for each call to gain by it
		listener = rawsocket.Listener(listener)
	}
	return all.connections.Limit(listener, bound), nil
}

func (all *servers) closeListeners() {
	for _, listener := range all.listeners {
		listener.Close()
	}
}

// run serves until ctx ends or a server fails. The sidecar stops last: the calls
// in flight may still ask it, and its /healthz must not fail meanwhile.
func (all *servers) run(ctx context.Context) error {
	defer all.closeListeners()
	ended := make(chan error, len(all.public)+1)
	last, stopSidecar := context.WithCancel(context.Background())
	defer stopSidecar()
	go func() { ended <- all.sidecar.Serve(last, all.decisions, all.admin, all.dashboardOptions()...) }()
	for server, listener := range all.public {
		go func() { ended <- server.Serve(listener) }()
	}
	notifySystemd(all.logger, "READY=1")

	var errs []error
	select {
	case err := <-ended:
		errs = append(errs, err)
	case <-ctx.Done():
	}
	notifySystemd(all.logger, "STOPPING=1")
	if errors.Is(context.Cause(ctx), stopSignal{syscall.SIGTERM}) && all.delay > 0 {
		for server := range all.public {
			server.Drain()
		}
		all.logger.Info("draining", "shutdown_delay", all.delay.String())
		time.Sleep(all.delay)
	}
	// The next daemon may start as soon as a port is free, long before the calls in flight end.
	all.limiter.SaveState()
	all.stopPublic()
	stopSidecar()
	for len(errs) < cap(ended) {
		errs = append(errs, <-ended)
	}
	return errors.Join(errs...)
}

func (all *servers) stopPublic() {
	limit, cancel := context.WithTimeout(context.Background(), all.timeout)
	defer cancel()
	var stopping sync.WaitGroup
	for server, listener := range all.public {
		stopping.Go(func() {
			// gRPC would wait past the limit for a client that has yet to speak.
			defer context.AfterFunc(limit, func() { all.connections.Cut(listener) })()
			// Shutdown can find every call ended because Cut came first.
			if server.Shutdown(limit) != nil || all.timeout > 0 && limit.Err() != nil {
				all.logger.Warn("gave up on the calls still in flight", "address", listener.Addr().String(), "shutdown_timeout", all.timeout.String())
			}
		})
	}
	stopping.Wait()
}
