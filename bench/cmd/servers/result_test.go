package main

import (
	"math"
	"testing"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

func TestRefusalsDuringTheLockMissTheTarget(t *testing.T) {
	suites, err := options{servers: "postgres-lock", limiters: "ours"}.suites()
	if err != nil {
		t.Fatal(err)
	}
	r := result{trial: suites[0].(surges)[0]}
	for _, call := range r.calls() {
		outcome := loadgen.Good
		if call.At >= 18*time.Second && call.At < 28*time.Second {
			outcome = loadgen.Refused
		}
		r.run = append(r.run, loadgen.Result{Call: call, Outcome: outcome})
	}
	if _, whole, _ := r.judged(); math.Abs(whole-2.0/3) > 0.02 || r.usersWhileLocked() != 0 {
		t.Errorf("users on time: %v, and %v while locked; want two thirds, and none", whole, r.usersWhileLocked())
	}
	if check([]result{r}) == nil {
		t.Error("adaptived passed the check")
	}
	r.limiter = contender.None
	if err := check([]result{r}); err != nil {
		t.Errorf("no limiter was held to a target: %v", err)
	}
}
