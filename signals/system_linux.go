package signals

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// processClock reads a process's CPU-time clock. It is finer than the 10 ms ticks
// of /proc/PID/stat and takes one system call.
func processClock(pid int) (time.Duration, error) {
	const schedulerTime = 2
	id := int32(^pid<<3 | schedulerTime) // what clock_getcpuclockid(3) computes
	var t unix.Timespec
	err := unix.ClockGettime(id, &t)
	return time.Duration(t.Nano()), err
}

// readFile is os.ReadFile into a buffer that is reused, and without the system
// calls that set a file up for polling, which outnumber the useful ones.
func readFile(path string, buffer []byte) ([]byte, error) {
	buffer = buffer[:0]
	fd, err := uninterrupted(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0) })
	if err != nil {
		return buffer, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	for {
		buffer = slices.Grow(buffer, 4096)
		n, err := uninterrupted(func() (int, error) { return unix.Read(fd, buffer[len(buffer):cap(buffer)]) })
		if err != nil {
			return buffer[:0], &fs.PathError{Op: "read", Path: path, Err: err}
		}
		if n == 0 {
			return buffer, nil
		}
		buffer = buffer[:len(buffer)+n]
	}
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
