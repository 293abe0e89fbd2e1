package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// startProxy stands in front of a service whose /slow answers once finish is closed.
func startProxy(t *testing.T, args ...string) (d *daemon, arrived, finish chan struct{}) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send the signals")
	}
	arrived, finish = make(chan struct{}), make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			select {
			case <-finish:
			case <-r.Context().Done():
			}
		}
		fmt.Fprintf(w, "%q", r.URL.Path)
	}))
	t.Cleanup(service.Close)
	return startDaemon(t, nil, append(args, "--upstream", service.URL, "--proxy-listen=127.0.0.1:0")...), arrived, finish
}

func (d *daemon) signal(s os.Signal) {
	if err := d.cmd.Process.Signal(s); err != nil {
		d.t.Fatal(err)
	}
}

func (d *daemon) awaitLog(text string) {
	d.t.Helper()
	for {
		line, err := d.log.ReadString('\n')
		if strings.Contains(line, text) {
			return
		}
		if err != nil {
			d.t.Fatalf("the log ended without %s", text)
		}
	}
}

// statusOf is 0 for a call that got no answer.
func statusOf(url string) int {
	response, err := http.Get("http://" + url)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}

const wholeRequest = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"

// idleConnection has been used once.
func idleConnection(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err = io.WriteString(conn, wholeRequest); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestSIGTERMFailsReadinessAndKeepsServing(t *testing.T) {
	d, _, _ := startProxy(t, "--shutdown-delay=1h")
	call[string](d, http.MethodGet, d.Proxy+"/readyz", http.StatusOK)
	d.signal(syscall.SIGTERM)
	d.awaitLog(`"msg":"draining"`)
	if got := statusOf(d.Proxy + "/readyz"); got != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d", got)
	}
	if got := call[string](d, http.MethodGet, d.Proxy+"/work", http.StatusOK); got != "/work" || d.status().Calls.Admitted != 1 {
		t.Errorf("got %q, and the calls are %+v", got, d.status().Calls)
	}
	d.signal(syscall.SIGTERM)
	if err := d.cmd.Wait(); err == nil {
		t.Error("a second signal should end the process at once")
	}
}

func TestCallsInFlightFinish(t *testing.T) {
	for signal, delay := range map[os.Signal]string{syscall.SIGTERM: "10ms", os.Interrupt: "1h"} {
		d, arrived, finish := startProxy(t, "--shutdown-delay="+delay, "--shutdown-timeout=1h")
		slow := make(chan int)
		go func() { slow <- statusOf(d.Proxy + "/slow") }()
		<-arrived
		idle := idleConnection(t, d.Proxy)
		d.signal(signal)
		_, _ = io.Copy(io.Discard, idle) // ends when the proxy begins to stop
		// The service may still ask for decisions.
		call[struct{}](d, http.MethodGet, d.Listen+"/allow", http.StatusOK)
		close(finish)
		d.awaitLog(`"msg":"stopped"`)
		if got, err := <-slow, d.cmd.Wait(); got != http.StatusOK || err != nil {
			t.Errorf("after %v the call got %d, and the daemon ended with %v", signal, got, err)
		}
	}
}

func TestShutdownGivesUp(t *testing.T) {
	d, arrived, _ := startProxy(t, "--shutdown-timeout=50ms")
	slow := make(chan int)
	go func() { slow <- statusOf(d.Proxy + "/slow") }()
	<-arrived
	if log, got := d.stop(os.Interrupt), <-slow; got != 0 || !strings.Contains(log, "gave up") {
		t.Errorf("the call got %d, and the log is %s", got, log)
	}
}

func TestTheGRPCListenerFailsReadinessAndKeepsServing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send the signals")
	}
	d := startDaemon(t, nil, "--grpc-listen=127.0.0.1:0", "--shutdown-delay=1h")
	conn, err := grpc.NewClient(d.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	serves := func(want healthpb.HealthCheckResponse_ServingStatus) {
		t.Helper()
		if got, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{}); got.GetStatus() != want {
			t.Errorf("the health is %v, with error %v, want %v", got, err, want)
		}
		if got, err := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(t.Context(), &rls.RateLimitRequest{}); got.GetOverallCode() != rls.RateLimitResponse_OK {
			t.Errorf("the answer is %v, with error %v", got, err)
		}
	}
	serves(healthpb.HealthCheckResponse_SERVING)
	d.signal(syscall.SIGTERM)
	d.awaitLog(`"msg":"draining"`)
	serves(healthpb.HealthCheckResponse_NOT_SERVING)
}

func TestTheGRPCListenerHasAShutdownDelayByDefault(t *testing.T) {
	d := startDaemon(t, nil, "--grpc-listen=127.0.0.1:0")
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send the signal")
	}
	d.signal(syscall.SIGTERM)
	d.awaitLog(`"msg":"draining","shutdown_delay":"3s"`)
}
