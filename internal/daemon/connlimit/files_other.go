//go:build !unix

package connlimit

import "math"

func openFileLimit() int { return math.MaxInt32 }
