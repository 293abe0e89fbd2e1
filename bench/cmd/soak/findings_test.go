package main

import (
	"errors"
	"strings"
	"testing"
)

// sound returns the findings of a daemon with no fault. Its heap rises and falls with each collection.
func sound() *findings {
	f := &findings{
		callers: map[event]float64{admissions: 10, refusals("rule"): 3, failures: 2, lostLeases: 1, goodReloads: 2, badReloads: 1, hangUps: 1, redisRestarts: 1},
		daemon: scrape{
			"admitted_total": 10, `completed_total{outcome="success"}`: 8, `completed_total{outcome="failure"}`: 2,
			`decisions_total{reason="rule",result="refuse"}`: 2, `decisions_total{reason="rule",result="degrade"}`: 1, `decisions_total{reason="rule",result="observe"}`: 5,
			"leases_expired_total": 1, "policy_reloads_total": 3, "policy_reload_failures_total": 1,
			"redis_decided_alone_total": 1, "keys_evicted_total": 1, `rule_waits_total{rule="waiting"}`: 1,
			`rule_calls_total{result="refused",rule="slots"}`: 1, `rule_calls_total{result="refused",rule="shared"}`: 1,
		},
	}
	for second := range 1200 {
		f.history = append(f.history, readings{5 + float64(second%6), 140, 80, 25})
	}
	return f
}

func leak(gauge int, perMinute float64) func(*findings) {
	return func(f *findings) {
		for second, now := range f.history {
			now[gauge] += perMinute * float64(second) / 60
		}
	}
}

func TestEachFaultFailsTheSoak(t *testing.T) {
	if err := sound().check(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*findings){
		"heap, MB: rose":            leak(0, 0.2),
		"resident memory, MB: rose": leak(1, 4),
		"goroutines: rose":          leak(2, 2),
		"descriptors: rose":         leak(3, 1),
		"admitted: the callers":     func(f *findings) { f.daemon["admitted_total"]++ },
		"ended: the callers":        func(f *findings) { f.daemon[`completed_total{outcome="success"}`]-- },
		"refused: breaker":          func(f *findings) { f.callers[refusals("breaker")]++ },
		"still held":                func(f *findings) { f.daemon["in_flight"]++ },
		"keys evicted: never":       func(f *findings) { delete(f.daemon, "keys_evicted_total") },
		"--max-keys":                func(f *findings) { f.daemon["keys"] = maxKeys + 1 },
	} {
		f := sound()
		spoil(f)
		if err := f.check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestARaceOrACrashFailsTheSoak(t *testing.T) {
	if judgeExit(nil, "stopped") != nil || judgeExit(nil, "serving\nWARNING: DATA RACE\n") == nil || judgeExit(errors.New("exit status 2"), "panic") == nil {
		t.Error("an exit is misjudged")
	}
}
