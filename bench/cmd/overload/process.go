package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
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

// crew is the processes and goroutines of one trial. Its context ends, and all
// of them with it, as soon as one process exits.
type crew struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	members sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	ctx, cancel := context.WithCancelCause(ctx)
	return &crew{ctx: ctx, cancel: cancel}
}

// start runs a command at a lower priority and returns its pid. Niceness is set
// before the program starts, so every thread inherits it. Its log goes to stderr,
// and into the error if it exits by itself.
func (c *crew) start(niceness int, stdout, stderr io.Writer, command ...string) (int, error) {
	var log bytes.Buffer
	cmd := exec.CommandContext(c.ctx, "nice", append([]string{"-n", strconv.Itoa(niceness)}, command...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, io.MultiWriter(stderr, &log), dieWithParent()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	c.members.Go(func() {
		_ = cmd.Wait() // any exit before the trial's end is a failure
		c.cancel(fmt.Errorf("%s ended early, %v: %s", filepath.Base(command[0]), cmd.ProcessState, &log))
	})
	return cmd.Process.Pid, nil
}

func (c *crew) stop() {
	c.cancel(nil)
	c.members.Wait()
}
