package bench

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

// BenchmarkStateFile times a restart, and the longest call while the file is saved.
// Run it with -benchtime 1x.
func BenchmarkStateFile(b *testing.B) {
	for _, keys := range []int{million, 10 * million} {
		b.Run(strconv.Itoa(keys), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "state")
			rule := adaptive.Rule{Name: "per-user", Per: []string{"key"}, Limit: adaptive.Per(1000, 24*time.Hour)}
			open := func() *adaptive.Limiter {
				return newLimiter(b, adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{rule}}), adaptive.WithMaxKeys(2*keys), adaptive.WithStateFile(path))
			}
			l, list := open(), newKeyList(keys)
			call := func(i int) {
				if err := admit(l, adaptive.Request{Key: list.at(i)}, adaptive.Success); err != nil {
					b.Fatal(err)
				}
			}
			longestCallDuring := func(work func()) (longest time.Duration) {
				done := make(chan struct{})
				go func() { work(); close(done) }()
				for i := 0; ; i++ {
					select {
					case <-done:
						return longest
					default:
						start := time.Now()
						call(i)
						longest = max(longest, time.Since(start))
					}
				}
			}
			for i := range keys {
				call(i)
			}
			l.Close()
			b.ReportMetric(float64(must(os.Stat(path)).Size())/float64(keys), "file-B/key")

			runtime.GC()
			start := time.Now()
			l = open()
			b.ReportMetric(time.Since(start).Seconds(), "load-s")
			if held := l.Status().Keys.Held; held != keys {
				b.Fatalf("%d keys were loaded, want %d", held, keys)
			}
			// A snapshot, two saves of changes, and the last snapshot.
			longest := longestCallDuring(func() {
				time.Sleep(11 * time.Second)
				start := time.Now()
				l.Close()
				b.ReportMetric(time.Since(start).Seconds(), "close-s")
			})
			b.ReportMetric(longest.Seconds()*1000, "longest-call-ms")
			b.ReportMetric(longestCallDuring(func() { time.Sleep(11 * time.Second) }).Seconds()*1000, "longest-with-no-saving-ms")
		})
	}
}
