package main

import (
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
	"github.com/adaptived/adaptived/internal/daemon/localurl"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
)

// dashboardOptions tells the dashboard what the Limiter does not know: where the
// daemon listens, and whether its upstream can be reached.
func (all *servers) dashboardOptions() []adaptiveadmin.Option {
	example := localurl.Curl(all.decisions.Addr(), "/allow?resource=/search&key=user-42")
	options := []adaptiveadmin.Option{
		adaptiveadmin.WithAddress(all.decisions.Addr().String(), "decisions: /allow, /done and /auth"),
		adaptiveadmin.WithAddress(all.admin.Addr().String(), "this page, /status, /metrics and /explain"),
	}
	for server, listener := range all.public {
		purpose := "Envoy's rate limit service"
		if reverse, isProxy := server.(*proxy.Server); isProxy {
			purpose, example = "the proxy for "+reverse.Upstream(), localurl.Curl(listener.Addr(), "/")
			options = append(options, adaptiveadmin.WithUpstream(reverse.Upstream(), reverse.ConnectFailure))
		}
		options = append(options, adaptiveadmin.WithAddress(listener.Addr().String(), purpose))
	}
	return append(options, adaptiveadmin.WithExample(example))
}
