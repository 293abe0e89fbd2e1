package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

//go:embed load.lua
var script string

const (
	keyMark = "KEY"

	allowTarget  = "/allow?resource=/api/search&key=user-" + keyMark
	endOfLine    = " HTTP/1.1\r\nHost: bench\r\n"
	allowRequest = "GET " + allowTarget + endOfLine + "\r\n"
	leaseRequest = "GET " + allowTarget + "&lease=true" + endOfLine + "\r\n"
	keyHeader    = "X-Api-Key: user-" + keyMark + "\r\n"
	proxyRequest = "GET /api/search" + endOfLine + keyHeader + "\r\n"
	authRequest  = "GET /auth" + endOfLine + keyHeader + "X-Forwarded-Method: GET\r\nX-Forwarded-Uri: /api/search\r\nX-Forwarded-For: 192.0.2.7\r\n\r\n"
)

// load is what wrk sends. The zero value calls /allow with usualKeys keys.
type load struct {
	request string
	keys    int
	refused bool
	// read has the script see each answer, which costs wrk time. Without it wrk
	// itself tells each status below 400 from the others.
	read bool
	// A connection waits for pause after each answer.
	pause       time.Duration
	connections int
}

func (l load) leased() bool { return l.request == leaseRequest }

func (l load) status() int {
	if l.refused {
		return http.StatusTooManyRequests
	}
	return http.StatusOK
}

func (l load) scriptArguments() []string {
	before, after, _ := strings.Cut(cmp.Or(l.request, allowRequest), keyMark)
	mode := "count"
	if l.leased() {
		mode = "lease"
	} else if l.read {
		mode = "read"
	}
	return []string{before, after, strconv.Itoa(cmp.Or(l.keys, usualKeys)), strconv.Itoa(l.status()), mode, fmt.Sprint(l.pause.Milliseconds())}
}

// underWrk reads the exact status of each answer in its warm-up.
func (bed *testbed) underWrk(name string, s server, l load) *contender {
	path, careful := bed.write("load.lua", script), l
	careful.read = true
	run := func(l load) (turn, error) {
		out, err := exec.CommandContext(bed.processes.Ctx, "wrk", append([]string{
			"-t", strconv.Itoa(bed.threads), "-c", strconv.Itoa(cmp.Or(l.connections, bed.connections)), "-d", "1s", "-s", path, "http://" + s.address, "--",
		}, l.scriptArguments()...)...).CombinedOutput()
		if err != nil {
			return turn{}, fmt.Errorf("wrk: %w\n%s", err, out)
		}
		return l.judge(out)
	}
	return &contender{name: name, server: s,
		warmUp: func() (turn, error) { return run(careful) },
		take:   func() (turn, error) { return run(l) },
	}
}

// judge reads wrk's output, and fails unless every answer was the one wanted.
func (l load) judge(output []byte) (turn, error) {
	var f struct{ Answers, Refused, Wrong, Returned, Broken, Micros, P50, P99 float64 }
	_, figures, _ := bytes.Cut(output, []byte("\nfigures "))
	if err := json.Unmarshal(figures, &f); err != nil {
		return turn{}, fmt.Errorf("wrk gave no figures: %w\n%s", err, output)
	}
	calls, unwanted := f.Answers, f.Refused
	if l.leased() {
		calls = f.Returned
	}
	if l.refused {
		unwanted = f.Answers - f.Refused
	}
	if unwanted = max(unwanted, f.Wrong); unwanted > 0 || f.Broken > 0 || calls == 0 {
		return turn{}, fmt.Errorf("%.0f calls were completed, %.0f answers were not %d, and %.0f calls got none\n%s", calls, unwanted, l.status(), f.Broken, output)
	}
	return turn{calls: calls, rate: calls / f.Micros * 1e6, p50: f.P50 / 1e3, p99: f.P99 / 1e3}, nil
}
