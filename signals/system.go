package signals

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/common"
)

// system is one source's view of the machine. Paths are absolute and lie under
// root, which is empty outside tests.
type system struct {
	root     string
	gopsutil context.Context // points gopsutil at the same /proc
	pid      int
	now      func() time.Time
	ownCPU   func() (time.Duration, error)
	goStats  func() goStats
	procs    processLister

	buffer     []byte
	mounts     []mount
	haveMounts bool
}

func newSystem(root string) *system {
	s := &system{
		root:     root,
		gopsutil: context.WithValue(context.Background(), common.EnvKey, common.EnvMap{common.HostProcEnvKey: root + "/proc"}),
		pid:      os.Getpid(),
		now:      time.Now,
		ownCPU:   ownCPUTime,
		goStats:  newGoStatsReader(),
		procs:    gopsutilProcesses{},
	}
	if runtime.GOOS == "linux" {
		s.procs = procfs{s}
	}
	return s
}

func procPath(pid int, file string) string {
	return "/proc/" + strconv.Itoa(pid) + "/" + file
}

// read returns a file's text without the space around it.
func (s *system) read(path string) (string, error) {
	data, err := readFile(s.root+path, s.buffer)
	s.buffer = data
	return string(bytes.TrimSpace(data)), err
}

func (s *system) exists(path string) bool {
	_, err := os.Stat(s.root + path)
	return err == nil
}

// readCount reads a file that holds one number.
func (s *system) readCount(path string) (uint64, error) {
	text, err := s.read(path)
	if err != nil {
		return 0, err
	}
	n, err := parseCount(text)
	return n, wrap(path, err)
}

// readKeyedCount adds up the numbers under these keys, in a file of "key number"
// lines. It must have at least one of them.
func (s *system) readKeyedCount(path string, keys ...string) (sum uint64, err error) {
	text, err := s.read(path)
	if err != nil {
		return 0, err
	}
	found := false
	for _, key := range keys {
		if value, ok := valueOf(text, key+" "); ok {
			n, err := parseCount(value)
			if err != nil {
				return 0, wrap(path, err)
			}
			sum, found = sum+n, true
		}
	}
	if !found {
		return 0, fmt.Errorf("%s: no %s", path, keys[0])
	}
	return sum, nil
}

// readIDs lists the entries of a directory whose names are numbers.
func (s *system) readIDs(dir string) ([]int, error) {
	f, err := os.Open(s.root + dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	return appendIDs(nil, names), err
}

// appendIDs appends the words that are process or thread ids. The kernel writes
// 0 for one in another pid namespace.
func appendIDs(ids []int, words []string) []int {
	for _, word := range words {
		if word[0] < '1' || word[0] > '9' {
			continue
		}
		if id, err := strconv.Atoi(word); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// valueOf returns the rest of the first line that starts with prefix.
func valueOf(text, prefix string) (string, bool) {
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			return strings.TrimSpace(rest), true
		}
	}
	return "", false
}

// parseCount parses a number that also fits a time.Duration.
func parseCount(text string) (uint64, error) { return strconv.ParseUint(text, 10, 63) }

func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
