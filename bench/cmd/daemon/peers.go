package main

import (
	"fmt"
	"time"

	"github.com/adaptived/adaptived/bench/internal/table"
)

const (
	allowName   = "`/allow` with a per-key rule"
	netHTTPName = "an empty net/http handler"
)

func besidePeers(bed *testbed) (string, error) {
	daemon := bed.limiting("the daemon", bed.startDaemon(setup{}))
	all := []*contender{
		bed.underWrk("an empty fasthttp handler", bed.startEmpty("fasthttp"), load{}),
		bed.underWrk(netHTTPName, bed.startEmpty("net/http"), load{}),
		bed.underWrk(allowName, daemon, load{}),
		bed.underWrk("nginx `limit_req`", bed.limiting("nginx", bed.startNginx()), load{}),
		bed.underWrk("`/allow`, with wrk reading each answer", daemon, load{read: true}),
		bed.underWrk("`/allow` with a lease, then `/done`", daemon, load{request: leaseRequest}),
	}
	if err := bed.play(all...); err != nil {
		return "", err
	}
	var costs [][]string
	for _, c := range all {
		costs = append(costs, c.costRow())
	}
	fast, standard, allow, nginx, read, leased := all[0], all[1], all[2], all[3], all[4], all[5]
	ratio := func(ours, other *contender, target string) []string {
		return []string{ours.name, other.name, ours.ratioTo(other, rateOf), target}
	}
	return fmt.Sprintf("Every server gets the same requests, for %d keys. To return a lease, wrk's script must read each answer, which slows wrk.\n\n", usualKeys) +
		table.Markdown(1, costHeader(), costs) + "\n" +
		table.Markdown(2, []string{"the rate of", "over that of", "ratio", "target"}, [][]string{
			ratio(allow, standard, "1.40"),
			ratio(allow, nginx, "0.75"),
			ratio(allow, fast, table.Missing),
			ratio(leased, read, "0.45"),
			ratio(leased, allow, table.Missing),
		}), nil
}

func latency(bed *testbed) (string, error) {
	daemon, empty := bed.startDaemon(setup{}), bed.startEmpty("net/http")
	top := bed.underWrk(allowName, daemon, load{})
	if err := bed.play(top); err != nil {
		return "", err
	}
	half := top.median(rateOf) / 2
	// wrk has no fixed rate, and pauses for whole milliseconds, so the number of connections sets the rate.
	paced := load{pause: 2 * time.Millisecond, connections: bed.connections}
	for range 3 {
		t, err := bed.underWrk(allowName, daemon, paced).take()
		if err != nil {
			return "", err
		}
		paced.connections = max(int(float64(paced.connections)*half/t.rate), bed.threads)
	}
	allow, standard := bed.underWrk(allowName, daemon, paced), bed.underWrk(netHTTPName, empty, paced)
	if err := bed.play(allow, standard); err != nil {
		return "", err
	}
	var rows [][]string
	for _, c := range []*contender{allow, standard} {
		rows = append(rows, []string{c.name, fmt.Sprintf("%.0f", c.median(rateOf)),
			fmt.Sprintf("%.2f", c.median(func(t turn) float64 { return t.p50 })), fmt.Sprintf("%.2f", c.median(func(t turn) float64 { return t.p99 }))})
	}
	return fmt.Sprintf("Half of the top rate is %.0f calls a second. To come near it, each of %d connections waits %v between calls, by wrk's delay().\n\n", half, paced.connections, paced.pause) +
		table.Markdown(1, []string{"", "calls/s", "p50, ms", "p99, ms"}, rows) +
		fmt.Sprintf("\nOur p99 less the empty handler's is %+.2f ms; the target is under +1 ms.\n",
			allow.medianBeside(standard, func(ours, others turn) float64 { return ours.p99 - others.p99 })), nil
}
