// Package procgroup runs the processes of one benchmark run, and ends them together.
package procgroup

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// Group is the processes and goroutines of one trial. Its context ends, and all
// of them with it, as soon as one process exits.
type Group struct {
	Ctx     context.Context
	Members sync.WaitGroup
	cancel  context.CancelCauseFunc
}

// New returns an empty Group. The caller must Stop it.
func New(ctx context.Context) *Group {
	ctx, cancel := context.WithCancelCause(ctx)
	return &Group{Ctx: ctx, cancel: cancel}
}

// Start runs a command at a lower priority and returns its pid. Niceness is set
// before the program starts, so every thread inherits it. Its log goes to stderr,
// and into the error if it exits by itself.
func (c *Group) Start(niceness int, stdout, stderr io.Writer, command ...string) (int, error) {
	return c.start(syscall.SIGKILL, niceness, stdout, stderr, command)
}

// StartParent runs a command that has children of its own, such as nginx. It is
// ended with SIGTERM, since SIGKILL would leave them running.
func (c *Group) StartParent(niceness int, command ...string) (int, error) {
	return c.start(syscall.SIGTERM, niceness, io.Discard, io.Discard, command)
}

func (c *Group) start(end syscall.Signal, niceness int, stdout, stderr io.Writer, command []string) (int, error) {
	var log bytes.Buffer
	cmd := exec.CommandContext(c.Ctx, "nice", append([]string{"-n", strconv.Itoa(niceness)}, command...)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = stdout, io.MultiWriter(stderr, &log), dieWithParent(end)
	cmd.Cancel = func() error { return cmd.Process.Signal(end) }
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	c.Members.Go(func() {
		_ = cmd.Wait() // any exit before the trial's end is a failure
		c.cancel(fmt.Errorf("%s ended early, %v: %s", filepath.Base(command[0]), cmd.ProcessState, &log))
	})
	return cmd.Process.Pid, nil
}

// Stop ends every process and waits for all members.
func (c *Group) Stop() {
	c.cancel(nil)
	c.Members.Wait()
}

// FreeAddresses returns loopback addresses for processes to listen on. It holds
// each port until it has them all, so that they differ.
func FreeAddresses() (addresses [3]string, err error) {
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return addresses, err
		}
		defer listener.Close()
		addresses[i] = listener.Addr().String()
	}
	return addresses, nil
}
