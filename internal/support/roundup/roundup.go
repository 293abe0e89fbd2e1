// Package roundup states a wait in whole units, so that every interface tells a
// caller a time that is not too soon.
package roundup

import "time"

// To returns d in units, rounded up, and at least 1.
func To(unit, d time.Duration) int64 { return int64((max(d, 1)-1)/unit + 1) }
