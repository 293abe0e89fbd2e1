//go:build !unix

package signals

import (
	"os"
	"time"
)

func ownCPUTime() (time.Duration, error) { return portableTable{}.cpuTime(os.Getpid()) }
