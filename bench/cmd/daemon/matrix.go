package main

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/adaptived/adaptived/bench/internal/table"
)

// variation differs from the base case in what its name says.
type variation struct {
	name  string
	setup setup
	load  load
	// byGo sends the load from a Go client: to a listener that wrk cannot call, and over TCP to compare with.
	byGo bool
}

func variations() []variation {
	return []variation{
		{name: "no rule", setup: setup{noRule: true}},
		{name: "refusing", setup: setup{limit: "1/day"}, load: load{keys: usualKeys, refused: true}},
		{name: "a lease, then `/done`", load: load{request: leaseRequest}},
		{name: "token bucket", setup: setup{algorithm: "token_bucket"}},
		{name: "fixed window", setup: setup{algorithm: "fixed_window"}},
		// It refuses a call that comes sooner after the last than the limit allows.
		{name: "leaky bucket", setup: setup{algorithm: "leaky_bucket", limit: "1000000000/s"}},
		{name: "concurrency: a lease, then `/done`", setup: setup{algorithm: "concurrency", limit: "1000"}, load: load{request: leaseRequest}},
		{name: "1 key", setup: setup{limit: "1000000000/h"}, load: load{keys: 1}},
		{name: "1,000,000 keys", load: load{keys: 1_000_000}},
		{name: "10,000 rules", setup: setup{otherRules: 9_999}},
		{name: "a shared rule (Redis's CPU not counted)", setup: setup{shared: true}},
		{name: "`/auth`", load: load{request: authRequest}},
		{name: "the proxy, to an empty fasthttp handler", setup: setup{listenerKind: throughProxy}, load: load{request: proxyRequest}},
		{name: "Go client: TCP", byGo: true},
		{name: "Go client: Unix socket", setup: setup{listenerKind: overSocket}, byGo: true},
		{name: "Go client: Envoy's service", setup: setup{listenerKind: overGRPC}, byGo: true},
	}
}

func variationsMatching(only *regexp.Regexp) []variation {
	return slices.DeleteFunc(variations(), func(v variation) bool { return !only.MatchString("matrix") && !only.MatchString(v.name) })
}

func (bed *testbed) vary(v variation) *contender {
	daemon := bed.startDaemon(v.setup)
	switch {
	case v.setup.listenerKind == overGRPC:
		return bed.underGo(v.name, daemon, bed.envoyCaller(daemon))
	case v.byGo:
		return bed.underGo(v.name, daemon, bed.httpCaller(daemon))
	case v.load.keys > 0:
		daemon = bed.holding(v.load.keys, daemon)
	}
	return bed.underWrk(v.name, daemon, v.load)
}

func matrix(bed *testbed, chosen []variation) (string, error) {
	base := bed.vary(variation{name: "the base case"})
	all := []*contender{base}
	for _, v := range chosen {
		all = append(all, bed.vary(v))
	}
	if err := bed.play(all...); err != nil {
		return "", err
	}
	var rows [][]string
	for _, c := range all {
		rows = append(rows, c.costRow(c.ratioTo(base, cpuOf)))
	}
	return fmt.Sprintf("The base case is wrk calling `/allow` over TCP, admitted by one local sliding window for each of %d keys. Each row has its own daemon.\n\n", usualKeys) +
		table.Markdown(1, costHeader("CPU over the base case's"), rows), nil
}
