//go:build !linux

package signals

import (
	"errors"
	"os"
	"time"
)

func processClock(int) (time.Duration, error) { return 0, errors.ErrUnsupported }

func readFile(path string, _ []byte) ([]byte, error) { return os.ReadFile(path) }
