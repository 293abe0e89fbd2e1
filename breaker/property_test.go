package breaker_test

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/breaker"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		panic(err)
	}
	os.Exit(m.Run())
}

func check(t *testing.T, ratio float64, property func(t *rapid.T, s *breaker.Set)) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s, err := breaker.NewSet(breaker.Settings{FailureRatio: ratio, MinRequests: 4})
			if err != nil {
				t.Fatal(err)
			}
			property(t, s)
		})
	})
}

func TestAnExplicitRatioOpensWhenAPlainLogSaysSo(t *testing.T) {
	type call struct {
		second int
		failed bool
	}
	check(t, 0.5, func(t *rapid.T, s *breaker.Set) {
		who := only("")
		if rapid.Bool().Draw(t, "many keys") {
			who = manyKeys
		}
		var log []call
		for i, now := 0, 0; i < 200; i++ {
			pause := rapid.SampledFrom([]int{0, 0, 0, 1, 1, 3, 9, 10}).Draw(t, "pause")
			time.Sleep(time.Duration(pause) * time.Second)
			now += pause
			failed := rapid.IntRange(0, 3).Draw(t, "roll") == 3
			log = slices.DeleteFunc(append(log, call{now, failed}), func(c call) bool { return now-c.second >= 10 })
			failures := len(slices.DeleteFunc(slices.Clone(log), func(c call) bool { return !c.failed }))
			want := failed && len(log) >= 4 && 2*failures >= len(log)

			p, _, _ := s.Allow(route, who(i))
			p.Done(map[bool]breaker.Outcome{false: success, true: failure}[failed])
			if got := s.State(route) == breaker.Open; got != want {
				t.Fatalf("open is %v after %v", got, log)
			}
			if want {
				return
			}
		}
	})
}

func TestRetryAfterIsExactAndRecoveryIsAlwaysPossible(t *testing.T) {
	check(t, 0, func(t *rapid.T, s *breaker.Set) {
		admit := func(key string) breaker.Permit {
			foretold := s.RetryAfter(route, key)
			p, wait, ok := s.Allow(route, key)
			if foretold != wait {
				t.Fatalf("RetryAfter is %v, and Allow says %v", foretold, wait)
			}
			if ok {
				return p
			}
			time.Sleep(wait - 1)
			if _, left, ok := s.Allow(route, key); ok || left != 1 {
				t.Fatalf("1 ns before a wait of %v ends: ok %v, %v left", wait, ok, left)
			}
			time.Sleep(time.Nanosecond)
			if p, _, ok = s.Allow(route, key); !ok {
				t.Fatalf("still refused after %v", wait)
			}
			return p
		}
		const keys = 6
		var running []breaker.Permit
		for range 150 {
			key := manyKeys(rapid.IntRange(0, keys-1).Draw(t, "key"))
			outcome := rapid.SampledFrom([]breaker.Outcome{failure, failure, failure, ignored, success}).Draw(t, "outcome")
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0:
				for range 4 {
					p, _, _ := s.Allow(route, key)
					p.Done(outcome)
				}
			case 1:
				running = append(running, admit(key))
			case 2:
				if len(running) > 0 {
					running[rapid.IntRange(0, len(running)-1).Draw(t, "call")].Done(outcome)
				}
			case 3:
				time.Sleep(time.Duration(rapid.IntRange(0, 6000).Draw(t, "ms")) * time.Millisecond)
			case 4:
				p := admit(key)
				p.Done(outcome)
			}
		}
		for i := range 2 * keys {
			p := admit(manyKeys(i % keys))
			p.Done(success)
		}
		if got := s.Tripped(); len(got) != 0 {
			t.Fatalf("after every key succeeded twice: %+v", got)
		}
	})
}
