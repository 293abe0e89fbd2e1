//go:build !linux

package signals

import "os"

func readFile(path string, _ []byte) ([]byte, error) { return os.ReadFile(path) }
