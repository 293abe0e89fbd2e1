package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// newCgroup makes a child of this process's memory cgroup, and returns its
// directory. In cgroup v2 that works only where the memory controller is
// enabled for children.
func newCgroup(limit int) (string, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	var parent, limitFile string
	for line := range strings.Lines(string(memberships)) {
		line = strings.TrimSpace(line)
		if _, path, ok := strings.Cut(line, ":memory:"); ok {
			parent, limitFile = "/sys/fs/cgroup/memory"+path, "memory.limit_in_bytes"
			break
		} else if path, ok := strings.CutPrefix(line, "0::"); ok {
			parent, limitFile = "/sys/fs/cgroup"+path, "memory.max"
		}
	}
	if parent == "" {
		return "", errors.New("this process is in no memory cgroup")
	}
	dir, err := os.MkdirTemp(parent, "pressure")
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(dir, limitFile), []byte(strconv.Itoa(limit)), 0); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return dir, nil
}

func outsideHeap(size int) ([]byte, error) {
	return syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
}
