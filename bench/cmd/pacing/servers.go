package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivegrpc"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
	"github.com/adaptived/adaptived/internal/testkit/hiddenlimit"
)

type caller = func(context.Context) (accepted bool, err error)

// server enforces a trial's limit.
type server struct {
	name string
	// status is that of its refusals, if it is not the model's default.
	status int
	start  func(context.Context, trial, *adaptive.Limiter) (_ caller, stop func(), _ error)
}

func startHTTP(_ context.Context, t trial, l *adaptive.Limiter) (caller, func(), error) {
	api := httptest.NewServer(hiddenlimit.New(t.spec, t.length(), 1))
	return getter(l, api.URL), api.Close, nil
}

func getter(l *adaptive.Limiter, url string) caller {
	base := &http.Transport{MaxIdleConnsPerHost: hiddenlimit.Workers}
	client := &http.Client{Transport: adaptivehttp.Transport(l, base, adaptivehttp.WithWaiting())}
	return func(ctx context.Context) (bool, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return false, err
		}
		response, err := client.Do(request)
		if err != nil {
			return false, err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return response.StatusCode == http.StatusOK, err
	}
}

func startGRPC(_ context.Context, t trial, l *adaptive.Limiter) (caller, func(), error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	api := hiddenlimit.New(t.spec, t.length(), 1)
	s := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if !api.Call().Accepted {
			return status.Error(codes.ResourceExhausted, "over the limit")
		}
		return stream.SendMsg(new(emptypb.Empty))
	}))
	go func() { _ = s.Serve(listener) }() // it ends at Stop
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(adaptivegrpc.UnaryClientInterceptor(l, adaptivegrpc.WithWaiting())))
	if err != nil {
		s.Stop()
		return nil, nil, err
	}
	call := func(ctx context.Context) (bool, error) {
		err := conn.Invoke(ctx, "/api.API/Get", new(emptypb.Empty), new(emptypb.Empty))
		if status.Code(err) == codes.ResourceExhausted && !errors.Is(err, adaptive.ErrLimited) {
			return false, nil
		}
		return err == nil, err
	}
	return call, func() { conn.Close(); s.Stop() }, nil
}

const nginxConfig = `daemon off;
error_log stderr crit;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	limit_req_zone $server_port zone=rate:1m rate=%vr/s;
	limit_conn_zone $server_port zone=calls:1m;
	limit_req_status %d;
	upstream api { server %s; keepalive 32; }
	server {
		listen %s;
		location = /ready { return 200; }
		location / { %s; proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; }
	}
}
`

func nginxLimit(spec hiddenlimit.Spec) string {
	switch {
	case spec.Kind == hiddenlimit.AtOnce:
		return fmt.Sprint("limit_conn calls ", spec.Limit)
	case spec.Burst > 1:
		// nginx counts the calls beyond the first.
		return fmt.Sprintf("limit_req zone=rate burst=%v nodelay", spec.Burst-1)
	}
	return "limit_req zone=rate"
}

func startNginx(ctx context.Context, t trial, l *adaptive.Limiter) (caller, func(), error) {
	addresses, err := procgroup.FreeAddresses()
	if err != nil {
		return nil, nil, err
	}
	folder, err := os.MkdirTemp("", "pacing")
	if err != nil {
		return nil, nil, err
	}
	unlimited := hiddenlimit.Spec{Kind: hiddenlimit.AtOnce, Limit: hiddenlimit.Workers, Latency: t.spec.Latency}
	api, processes := httptest.NewServer(hiddenlimit.New(unlimited, t.length(), 1)), procgroup.New(ctx)
	stop := func() { processes.Stop(); api.Close(); os.RemoveAll(folder) }
	config, url := filepath.Join(folder, "nginx.conf"), "http://"+addresses[0]
	err = os.WriteFile(config, fmt.Appendf(nil, nginxConfig, t.spec.Limit, t.spec.Status, api.Listener.Addr(), addresses[0], nginxLimit(t.spec)), 0o600)
	if err == nil {
		_, err = processes.StartParent(0, "nginx", "-p", folder, "-c", config)
	}
	if err == nil {
		err = harness.Await(processes.Ctx, func() error { _, err := harness.Get(processes.Ctx, url+"/ready"); return err })
	}
	if err != nil {
		err = errors.Join(err, context.Cause(processes.Ctx))
		stop()
		return nil, nil, err
	}
	return getter(l, url), stop, nil
}
