//go:build !unix

package signals

import (
	"os"
	"time"
)

func ownCPUTime() (time.Duration, error) { return gopsutilProcesses{}.cpuTime(os.Getpid()) }
