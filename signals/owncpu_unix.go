//go:build unix

package signals

import (
	"syscall"
	"time"
)

// ownCPUTime is exact to a microsecond, where gopsutil gives 10 ms ticks.
func ownCPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
