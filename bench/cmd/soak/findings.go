package main

import (
	"errors"
	"fmt"

	"github.com/adaptived/adaptived/bench/internal/table"
)

// In a soak of fewer scrapes, pools and the dashboard's history are still filling in the second quarter.
const settledScrapes = 550

// findings are what a soak saw.
type findings struct {
	history []readings
	callers map[event]float64
	// daemon is a scrape from after the last lease has expired.
	daemon scrape
}

// balance is one count, as the callers and the daemon have it.
type balance struct {
	name            event
	callers, daemon float64
}

func (f *findings) balances() []balance {
	d := f.daemon
	of := func(e event, daemon float64) balance { return balance{e, f.callers[e], daemon} }
	return []balance{
		of(admissions, d.sum("admitted_total")),
		of(refusals("rule"), d.refused("rule")),
		of(refusals("overload"), d.refused("overload")),
		of(refusals("breaker"), d.refused("breaker")),
		{"ended", f.callers[admissions], d.sum("completed_total")},
		of(failures, d.sum("completed_total", `outcome="failure"`)),
		of(lostLeases, d.sum("leases_expired_total")),
		of(goodReloads, d.sum("policy_reloads_total")-1), // it counts the first load
		of(badReloads, d.sum("policy_reload_failures_total")),
		{"still held or waiting", 0, d.sum("leases") + d.sum("in_flight") + d.sum("isolated_in_flight") + d.sum("waiting")},
	}
}

// requiredEvent must have happened at least once, or the soak has not tested it.
type requiredEvent struct {
	name  event
	times float64
}

func (f *findings) requiredEvents() []requiredEvent {
	return []requiredEvent{
		{hangUps, f.callers[hangUps]},
		{redisRestarts, f.callers[redisRestarts]},
		{"decided without Redis", f.daemon.sum("redis_decided_alone_total")},
		{"keys evicted", f.daemon.sum("keys_evicted_total")},
		{"waits for a rule", f.daemon.sum("rule_waits_total", `rule="waiting"`)},
		{"refused a slot", f.daemon.sum("rule_calls_total", `rule="slots"`, `result="refused"`)},
		{"refused by a shared rule", f.daemon.sum("rule_calls_total", `rule="shared"`, `result="refused"`)},
	}
}

func (f *findings) check() error {
	var errs []error
	for i, g := range allGauges() {
		if len(f.history) < settledScrapes {
			g.slack *= 4
		}
		errs = append(errs, g.check(floors(f.history, i)))
	}
	for _, b := range f.balances() {
		if b.callers != b.daemon {
			errs = append(errs, fmt.Errorf("%s: the callers count %.0f, and the daemon %.0f", b.name, b.callers, b.daemon))
		}
	}
	for _, t := range f.requiredEvents() {
		if t.times == 0 {
			errs = append(errs, fmt.Errorf("%s: never happened", t.name))
		}
	}
	if keys := f.daemon.sum("keys"); keys > maxKeys {
		errs = append(errs, fmt.Errorf("keys: %.0f are held, and --max-keys is %d", keys, maxKeys))
	}
	return errors.Join(errs...)
}

func (f *findings) markdown() string {
	var gauges, counts [][]string
	for i, g := range allGauges() {
		row := []string{g.name}
		for _, floor := range floors(f.history, i) {
			row = append(row, fmt.Sprintf("%.1f", floor))
		}
		gauges = append(gauges, row)
	}
	whole := func(count float64) string { return fmt.Sprintf("%.0f", count) }
	for _, b := range f.balances() {
		counts = append(counts, []string{string(b.name), whole(b.callers), whole(b.daemon)})
	}
	var tried [][]string
	for _, t := range f.requiredEvents() {
		tried = append(tried, []string{string(t.name), whole(t.times)})
	}
	return table.Markdown(1, []string{"floor, by quarter", "1", "2", "3", "4"}, gauges) + "\n" +
		table.Markdown(1, []string{"count", "callers", "daemon"}, counts) + "\n" +
		table.Markdown(1, []string{"also tried", "times"}, tried)
}
