package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/adaptived/adaptived/bench/internal/compile"
)

// programs is a temporary folder that holds the service and the daemon.
type programs string

func (p programs) service() string { return filepath.Join(string(p), "service") }
func (p programs) daemon() string  { return filepath.Join(string(p), "adaptived") }
func (p programs) remove()         { os.RemoveAll(string(p)) }

// build compiles what trials need. The caller removes it, even after an error.
func build(ctx context.Context, trials []trial) (programs, error) {
	folder, err := os.MkdirTemp("", "overload")
	if err != nil {
		return "", err
	}
	p := programs(folder)
	if err := compile.Service(ctx, p.service()); err != nil {
		return p, err
	}
	if !slices.ContainsFunc(trials, func(t trial) bool { return t.limiter.UsesDaemon() }) {
		return p, nil
	}
	return p, compile.Daemon(ctx, p.daemon())
}
