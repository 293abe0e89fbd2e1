package main

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"
)

const (
	usualKeys = 10_000
	// hourlyQuota is more than a key is asked for in a run, and few enough to spend on purpose.
	hourlyQuota = 10_000
)

func serveEmpty(library, address string) error {
	switch library {
	case "net/http":
		return http.ListenAndServe(address, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	case "fasthttp":
		return fasthttp.ListenAndServe(address, func(*fasthttp.RequestCtx) {})
	}
	return fmt.Errorf("-serve is %q, and must be net/http or fasthttp", library)
}

func (bed *testbed) startEmpty(library string) server {
	self, err := os.Executable()
	bed.note(err)
	address := bed.freeAddresses()[0]
	return bed.await(server{pid: bed.start(self, "-serve", library, address), network: "tcp", address: address})
}

// nginxConfig answers with empty_gif, since return would act before limit_req.
const nginxConfig = `daemon off;
worker_processes auto;
pid nginx.pid;
error_log stderr crit;
events { worker_connections 4096; }
http {
	access_log off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	keepalive_requests 1000000000;
	limit_req_zone $arg_key zone=keys:16m rate=%dr/m;
	limit_req_status 429;
	server {
		listen %s reuseport;
		location = /allow { limit_req zone=keys burst=%d nodelay; empty_gif; }
	}
}
`

func (bed *testbed) startNginx() server {
	s := server{network: "tcp", address: bed.freeAddresses()[0]}
	if config := bed.write("nginx.conf", fmt.Sprintf(nginxConfig, hourlyQuota/60, s.address, hourlyQuota)); bed.err == nil {
		s.pid, bed.err = bed.processes.StartParent(0, "nginx", "-p", filepath.Dir(config), "-c", config)
	}
	return bed.await(s)
}

func (bed *testbed) startRedis() server {
	address := bed.freeAddresses()[0]
	host, port, _ := net.SplitHostPort(address) // a listener gave it
	pid := bed.start("redis-server", "--bind", host, "--port", port, "--save", "", "--dir", bed.newFolder())
	return bed.await(server{pid: pid, network: "tcp", address: address})
}

// listenerKind is the listener that takes the load.
type listenerKind int

const (
	overTCP listenerKind = iota
	overSocket
	throughProxy
	overGRPC
)

// setup is a daemon's settings. The zero value has one sliding window for each key.
type setup struct {
	listenerKind     listenerKind
	algorithm, limit string
	// otherRules match other resources than the one that is called.
	otherRules     int
	shared, noRule bool
}

func (s setup) policy() string {
	if s.noRule {
		return "rules: []\n"
	}
	var text strings.Builder
	text.WriteString("identify: {key: {header: X-Api-Key}}\nrules:\n")
	rule := func(name, resource string) {
		fmt.Fprintf(&text, "- {name: %s, match: {resource: %q}, per: [key], algorithm: %s, limit: %s, shared: %t}\n",
			name, resource, cmp.Or(s.algorithm, "sliding_window"), cmp.Or(s.limit, fmt.Sprint(hourlyQuota, "/h")), s.shared)
	}
	for i := range s.otherRules {
		rule(fmt.Sprint("other-", i), fmt.Sprintf("/api/%d/*", i))
	}
	rule("per-user", "/api/*")
	return text.String()
}

func (bed *testbed) startDaemon(s setup) server {
	free := bed.freeAddresses()
	daemon := server{network: "tcp", address: free[0], admin: free[1]}
	flags := []string{"--listen", daemon.address}
	switch s.listenerKind {
	case overSocket:
		daemon.network, daemon.address = "unix", filepath.Join(bed.newFolder(), "socket")
		flags = []string{"--listen", "unix:" + daemon.address}
	case throughProxy:
		flags = []string{"--listen", free[2], "--proxy-listen", daemon.address, "--upstream", "http://" + bed.startEmpty("fasthttp").address}
	case overGRPC:
		flags = []string{"--listen", free[2], "--grpc-listen", daemon.address}
	}
	if s.shared {
		// With a long timeout, no call is decided without Redis.
		flags = append(flags, "--redis", "redis://"+bed.startRedis().address, "--redis-timeout", "10s")
	}
	// It watches an idle process, so that wrk's load is not taken for a service's.
	// Each turn abandons a few leases, which must end soon and not be taken for overload.
	daemon.pid = bed.start(append([]string{bed.daemon, "--admin-listen", daemon.admin, "--policy", bed.write("policy.yaml", s.policy()),
		"--watch-pid", strconv.Itoa(bed.start("sleep", "1d")), "--lease-timeout", "1s", "--max-delay", "5s"}, flags...)...)
	return bed.await(daemon)
}
