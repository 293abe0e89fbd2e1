package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/procgroup"
)

// testbed starts the servers of one table. After the first error it starts nothing
// more, and nothing from it may be used.
type testbed struct {
	*options
	processes *procgroup.Group
	folder    string
	err       error
}

// server is a running process.
type server struct {
	pid              int
	network, address string
	// admin is "" for all but the daemon.
	admin string
}

// close ends the servers. It adds to an error why one of them ended early.
func (bed *testbed) close(err error) error {
	defer bed.processes.Stop()
	if err == nil {
		return nil
	}
	return errors.Join(err, context.Cause(bed.processes.Ctx))
}

func (bed *testbed) note(err error) (ok bool) {
	bed.err = cmp.Or(bed.err, err)
	return bed.err == nil
}

func (bed *testbed) newFolder() string {
	folder, err := os.MkdirTemp(bed.folder, "")
	bed.note(err)
	return folder
}

func (bed *testbed) write(name, text string) (path string) {
	if path = filepath.Join(bed.newFolder(), name); bed.err == nil {
		bed.note(os.WriteFile(path, []byte(text), 0o600))
	}
	return path
}

func (bed *testbed) freeAddresses() [3]string {
	addresses, err := procgroup.FreeAddresses()
	bed.note(err)
	return addresses
}

func (bed *testbed) start(command ...string) (pid int) {
	if bed.err == nil {
		pid, bed.err = bed.processes.Start(0, io.Discard, io.Discard, command...)
	}
	return pid
}

// await returns s once it takes connections.
func (bed *testbed) await(s server) server {
	if bed.err == nil {
		bed.err = harness.Await(bed.processes.Ctx, func() error {
			conn, err := net.Dial(s.network, s.address)
			if err != nil {
				return err
			}
			return conn.Close()
		})
	}
	return s
}

// cpuTime adds up the threads of a process and of its children.
func cpuTime(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // the pattern is well formed
	if len(threads) == 0 {
		return 0, fmt.Errorf("/proc shows no process %d", pid)
	}
	for _, thread := range threads {
		stat, statErr := os.ReadFile(thread + "/schedstat")
		children, childrenErr := os.ReadFile(thread + "/children")
		var ran time.Duration
		if _, err := fmt.Sscan(string(stat), &ran); err != nil || childrenErr != nil {
			return 0, cmp.Or(statErr, childrenErr, err)
		}
		total += ran
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child) // 0 is no process
			if ran, err = cpuTime(pid); err != nil {
				return 0, err
			}
			total += ran
		}
	}
	return total, nil
}
