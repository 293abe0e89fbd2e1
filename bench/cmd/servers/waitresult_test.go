package main

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
)

func TestWaitIsHeldToEachTarget(t *testing.T) {
	made := func(n int, more ...write) writes {
		return append(slices.Repeat(writes{{inPool: inPoolTarget - 1}}, n), more...)
	}
	misses := func(ours writes) error {
		return waitFindings([]*job{
			{limiter: contender.None, length: time.Second, writes: made(100)},
			{limiter: contender.Ours, length: time.Second, writes: ours},
		}).misses
	}
	if err := misses(made(95, write{unsent: true})); err != nil {
		t.Error(err)
	}
	for want, ours := range map[string]writes{
		"1 writes ended in an error": made(100, write{err: io.EOF}),
		"throughput is 94.0%":        made(94, write{ended: time.Second}, write{unsent: true}),
		"the pool is 100 ms":         made(98, write{inPool: inPoolTarget}, write{inPool: inPoolTarget}),
	} {
		if err := misses(ours); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
