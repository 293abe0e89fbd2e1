package pace

import (
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"
)

// No upstream can ask for more than the longest pause, and a number means that many seconds.
func FuzzRetryAfter(f *testing.F) {
	const date = "Sat, 01 Jan 2000 00:00:00 GMT"
	for _, seed := range []string{"3", "0", "-1", "1.5", "99999999999999999999", "99999999999x", "Sat, 01 Jan 2000 00:00:09 GMT", "Fri, 31 Dec 9999 23:59:59 GMT"} {
		f.Add(seed, date)
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		got, want := RetryAfterIn(http.Header{"Retry-After": {value}, "Date": {date}}), time.Duration(0)
		if seconds, ok := new(big.Int).SetString(value, 10); ok && strings.Trim(value, "0123456789") == "" {
			if want = LongestWait; seconds.Cmp(big.NewInt(int64(LongestWait/time.Second))) < 0 {
				want = time.Duration(seconds.Int64()) * time.Second
			}
		} else if _, err := http.ParseTime(value); err == nil {
			want = min(max(got, 0), LongestWait)
		}
		if got != want {
			t.Errorf("the pause is %v, want %v", got, want)
		}
	})
}
