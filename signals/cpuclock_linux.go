package signals

import (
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
