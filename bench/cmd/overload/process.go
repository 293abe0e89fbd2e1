package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/adaptived/adaptived"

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
	if _, err := goTool(ctx, "build", "-o", p.service(), module+"/bench/cmd/service"); err != nil {
		return p, err
	}
	if !slices.ContainsFunc(trials, func(t trial) bool { return t.limiter.UsesDaemon() }) {
		return p, nil
	}
	// The daemon is built in its own module, with the versions that users get.
	root, err := goTool(ctx, "list", "-m", "-f", "{{.Dir}}", module)
	if err == nil {
		_, err = goTool(ctx, "build", "-C", root, "-o", p.daemon(), "./cmd/adaptived")
	}
	return p, err
}

func goTool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s, which must run in the bench folder: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
