package adaptive_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/adaptived/adaptived/adaptive"
)

const aDay = 24 * time.Hour

func perUser(algorithm adaptive.Algorithm, limit adaptive.Limit) adaptive.Option {
	return adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "per-user", Per: []string{"key"}, Algorithm: algorithm, Limit: limit}}})
}

func tenADay() adaptive.Option { return perUser(adaptive.SlidingWindow, adaptive.Per(10, aDay)) }

func statePath(t *testing.T) string { return filepath.Join(t.TempDir(), "new folder", "quota.state") }

// spendUpTo makes calls until one is refused, and returns how many passed.
func spendUpTo(t *testing.T, l *adaptive.Limiter, key string, most int) (passed int) {
	for ; passed < most; passed++ {
		if _, err := l.Allow(t.Context(), adaptive.Request{Key: key}); err != nil {
			is(t, err, adaptive.ErrLimited)
			break
		}
	}
	return passed
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	is(t, err, nil)
	return content
}

func fileWith(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "quota.state")
	is(t, os.WriteFile(path, content, 0o600), nil)
	return path
}

func TestARestartChangesNoAnswer(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.LeakyBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
		for _, cost := range []int{1, 5000} {
			bubble(t, fmt.Sprint(algorithm, " ", cost), func(t *testing.T) {
				policy, file := perUser(algorithm, adaptive.Per(float64(10*cost), 7*time.Minute)), adaptive.WithStateFile(statePath(t))
				steady, restarted := newLimiter(t, policy), newLimiter(t, policy, file)
				refusals := 0
				for step := range 12 {
					for range 3 {
						r := adaptive.Request{Key: "user-42", Cost: cost}
						want, wantErr := steady.Allow(t.Context(), r)
						got, err := restarted.Allow(t.Context(), r)
						is(t, err, wantErr)
						equal(t, "remaining", got.Remaining, want.Remaining)
						between(t, "the change in the wait", want.RetryAfter-got.RetryAfter, 0, time.Microsecond)
						if err != nil {
							refusals++
						}
					}
					restarted.Close()
					time.Sleep(time.Duration(step)*11*time.Second + time.Millisecond)
					restarted = newLimiter(t, policy, file)
				}
				between(t, "refusals", refusals, 1, 35)
			})
		}
	}
}

func TestSpentQuotaFollowsAPolicyThatChangesAcrossARestart(t *testing.T) {
	for name, test := range map[string]struct {
		policy adaptive.Option
		left   int
	}{
		"the same":          {tenADay(), 6},
		"higher":            {perUser(adaptive.SlidingWindow, adaptive.Per(20, aDay)), 16},
		"another period":    {perUser(adaptive.SlidingWindow, adaptive.Per(5, time.Hour)), 1},
		"another algorithm": {perUser(adaptive.TokenBucket, adaptive.Per(10, aDay)), 6},
		"another name":      {adaptive.WithPolicy(adaptive.Policy{Rules: []adaptive.Rule{{Name: "new", Limit: adaptive.Per(10, aDay)}}}), 10},
	} {
		bubble(t, name, func(t *testing.T) {
			file := adaptive.WithStateFile(statePath(t))
			l := newLimiter(t, tenADay(), file)
			spendUpTo(t, l, "user-42", 4)
			l.Close()
			// A start that fails before it has a policy must lose nothing.
			newLimiter(t, file, adaptive.WithMaxKeys(10)).Close()
			equal(t, "left", spendUpTo(t, newLimiter(t, test.policy, file), "user-42", 100), test.left)
		})
	}
}

func TestCountersThatAReloadAddedAreFoundAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := func(vip ...adaptive.Override) adaptive.Policy {
			return adaptive.Policy{Rules: []adaptive.Rule{{Name: "r", Per: []string{"key"}, Limit: adaptive.Per(10, aDay), Overrides: vip}}}
		}
		hourly := adaptive.Override{Match: adaptive.Match{Key: []string{"vip"}}, Limit: adaptive.Per(10, time.Hour)}
		first := policy(hourly)
		first.Rules[0].Limit, first.Rules[0].Overrides[0].Limit = hourly.Limit, first.Rules[0].Limit
		file := adaptive.WithStateFile(statePath(t))
		l := newLimiter(t, file, adaptive.WithPolicy(first))
		is(t, l.SetPolicy(policy()), nil)
		spendUpTo(t, l, "user-42", 4)
		l.Close()
		time.Sleep(3 * time.Hour)
		l = newLimiter(t, file)
		is(t, l.SetPolicy(policy()), nil)
		equal(t, "left", spendUpTo(t, l, "user-42", 100), 6)
	})
}

func TestAKillLosesOnlyTheLastSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := statePath(t)
		l := newLimiter(t, tenADay(), adaptive.WithStateFile(path))
		var sizes []int
		for range 3 {
			synctest.Wait()
			for user := range 1000 {
				spendUpTo(t, l, "user-"+strconv.Itoa(user), 1)
			}
			time.Sleep(6 * time.Second)
			sizes = append(sizes, len(readFile(t, path)))
		}
		time.Sleep(time.Minute)
		left := readFile(t, path)
		equal(t, "the size after an idle minute", len(left), sizes[2])

		var log logbook
		equal(t, "left", spendUpTo(t, newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(fileWith(t, left))), "user-7", 100), 7)
		torn := fileWith(t, left[:len(left)-100])
		equal(t, "left if the last save is torn", spendUpTo(t, newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(torn)), "user-7", 100), 8)
		log.says(t)
	})
}

func TestTheStateFileGrowsWithTheKeysAndNotWithTime(t *testing.T) {
	if testing.Short() {
		t.Skip("a long scenario")
	}
	synctest.Test(t, func(t *testing.T) {
		path := statePath(t)
		l := newLimiter(t, perUser(adaptive.FixedWindow, adaptive.Per(100, aDay)), adaptive.WithStateFile(path))
		for range 40 {
			for user := range 4000 {
				spendUpTo(t, l, strconv.Itoa(user), 1)
			}
			time.Sleep(5 * time.Second)
			between(t, "bytes", len(readFile(t, path)), 1, 1<<20+200_000)
		}
	})
}

func TestSlotsDoNotOutliveTheProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy, file := perUser(adaptive.Concurrency, adaptive.AtOnce(1)), adaptive.WithStateFile(statePath(t))
		l := newLimiter(t, policy, file)
		defer admit(t.Context(), t, l, search()).Done(adaptive.Success)
		l.Close()
		admit(t.Context(), t, newLimiter(t, policy, file), search()).Done(adaptive.Success)
	})
}

func TestAClockSetBackAcrossARestartHoldsUpNoRefill(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
		policy, file := perUser(algorithm, adaptive.Per(10, time.Minute)), adaptive.WithStateFile(statePath(t))
		// Each bubble's clock starts at the same time.
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(400 * aDay)
			spendUpTo(t, newLimiter(t, policy, file), "user-42", 10)
		})
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, policy, file)
			equal(t, "left at once", spendUpTo(t, l, "user-42", 100), 0)
			time.Sleep(70 * time.Second)
			equal(t, "left a period later", spendUpTo(t, l, "user-42", 100), 10)
		})
	}
}

func savedState(t *testing.T) (path string, content []byte) {
	path = statePath(t)
	l := newLimiter(t, tenADay(), adaptive.WithStateFile(path))
	spendUpTo(t, l, "user-42", 4)
	l.Close()
	return path, readFile(t, path)
}

func TestTheStateFileIsPrivate(t *testing.T) {
	path, content := savedState(t)
	equal(t, "holds the key", bytes.Contains(content, []byte("user-42")), false)
	if runtime.GOOS == "windows" {
		return
	}
	for name, want := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700} {
		info, err := os.Stat(name)
		is(t, err, nil)
		equal(t, name, info.Mode().Perm(), want)
	}
}

func TestADamagedStateFileIsLoggedOnceAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, good := savedState(t)
		damaged := [][]byte{[]byte("rules: []\n")}
		for i := 1; i < len(good); i += 5 {
			flipped := bytes.Clone(good)
			flipped[i] ^= 0x10
			if damaged = append(damaged, good[:i]); i > len("adaptived state 1") {
				damaged = append(damaged, flipped)
			}
		}
		for _, content := range damaged {
			var log logbook
			path := fileWith(t, content)
			l := newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path))
			equal(t, "passed", spendUpTo(t, l, "another", 3), 3)
			l.Close()
			equal(t, "left after the next restart", spendUpTo(t, newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path)), "another", 100), 7)
			log.says(t, "it is damaged")
			equal(t, "what was moved aside", string(readFile(t, path+".damaged")), string(content))
		}
	})
}

func TestAStateFileThatCannotBeUsedIsLoggedOnceAndLeftAlone(t *testing.T) {
	for cause, prepare := range map[string]func(t *testing.T) string{
		"this version cannot read": func(t *testing.T) string { return fileWith(t, []byte("adaptived state 2\nmore")) },
		"not a regular file":       func(t *testing.T) string { return t.TempDir() },
		"mkdir":                    func(t *testing.T) string { return filepath.Join(fileWith(t, nil), "quota.state") },
	} {
		bubble(t, cause, func(t *testing.T) {
			var log logbook
			path := prepare(t)
			before, _ := os.ReadFile(path)
			l := newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path))
			equal(t, "passed", spendUpTo(t, l, "another", 100), 10)
			time.Sleep(time.Minute)
			l.Close()
			log.says(t, cause)
			after, _ := os.ReadFile(path)
			equal(t, "the file is unchanged", bytes.Equal(before, after), true)
		})
	}
}

func TestAnOverlappingRestartKeepsTheLargerSpendOfEachKey(t *testing.T) {
	for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
		bubble(t, algorithm.String(), func(t *testing.T) {
			var log logbook
			policy, path := perUser(algorithm, adaptive.Per(10, aDay)), statePath(t)
			old := newLimiter(t, policy, adaptive.WithStateFile(path))
			spendUpTo(t, old, "before", 4)
			old.SaveState()
			began := time.Now()
			next := newLimiter(t, policy, log.option(), adaptive.WithStateFile(path))
			equal(t, "the wait to start", time.Since(began), 0)
			equal(t, "left during the overlap", spendUpTo(t, next, "before", 100), 6)
			spendUpTo(t, old, "old only", 3)
			spendUpTo(t, old, "more in old", 5)
			spendUpTo(t, next, "more in old", 2)
			spendUpTo(t, old, "more in next", 1)
			spendUpTo(t, next, "more in next", 8)
			time.Sleep(time.Minute + time.Second)
			equal(t, "the file in use during the overlap", next.StateFile(), "")
			old.Close()
			old.SaveState()
			time.Sleep(5 * time.Second)
			equal(t, "the file in use", next.StateFile(), path)
			log.says(t, "give each its own file", "saved from now on")

			afterAKill := newLimiter(t, policy, adaptive.WithStateFile(fileWith(t, readFile(t, path))))
			for key, left := range map[string]int{"before": 0, "old only": 7, "more in old": 5, "more in next": 2} {
				equal(t, key, spendUpTo(t, next, key, 100), left)
				equal(t, key+", after a kill", spendUpTo(t, afterAKill, key, 100), left)
			}
		})
	}
}

func TestAnOverlapThatBeginsWithNothingSpentAndEndsBeforeASaveLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := adaptive.WithStateFile(statePath(t))
		old := newLimiter(t, tenADay(), file)
		synctest.Wait()
		next := newLimiter(t, tenADay(), file)
		spendUpTo(t, old, "of old", 4)
		spendUpTo(t, next, "of next", 3)
		old.Close()
		next.Close()
		last := newLimiter(t, tenADay(), file)
		equal(t, "left of old", spendUpTo(t, last, "of old", 100), 6)
		equal(t, "left of next", spendUpTo(t, last, "of next", 100), 7)
	})
}

func TestAStateFileIsReadWholeWhileItIsWritten(t *testing.T) {
	file := adaptive.WithStateFile(statePath(t))
	owner := newLimiter(t, tenADay(), file)
	spendUpTo(t, owner, "user-42", 4)
	owner.SaveState()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for user := range 2000 {
			if spendUpTo(t, owner, strconv.Itoa(user), 1); user%100 == 0 {
				owner.SaveState()
			}
		}
		owner.Close()
	}()
	for range 20 {
		reader := newLimiter(t, tenADay(), file)
		explained, err := reader.Explain(t.Context(), adaptive.Request{Key: "user-42"})
		is(t, err, nil)
		equal(t, "left", explained.Rules[0].Remaining, 6)
		reader.Close()
	}
	<-closed
}

func TestOnlyTheOwnerMovesADamagedStateFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		path, good := savedState(t)
		newLimiter(t, tenADay(), adaptive.WithStateFile(path))
		time.Sleep(6 * time.Second)
		damaged := good[:len(good)-1]
		is(t, os.WriteFile(path, damaged, 0o600), nil)
		l := newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path))
		equal(t, "left", spendUpTo(t, l, "user-42", 100), 6)
		time.Sleep(time.Minute)
		l.Close()
		log.says(t, "locked by another process")
		equal(t, "the file is unchanged", bytes.Equal(readFile(t, path), damaged), true)
	})
}

func TestSavingBeginsOnceTheFolderCanBeMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		inTheWay := fileWith(t, nil)
		path := filepath.Join(inTheWay, "quota.state")
		l := newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path))
		spendUpTo(t, l, "user-42", 4)
		time.Sleep(time.Minute + time.Second)
		equal(t, "the file in use", l.StateFile(), "")
		is(t, os.Remove(inTheWay), nil)
		time.Sleep(5 * time.Second)
		log.says(t, "mkdir", "saved from now on")
		copied := adaptive.WithStateFile(fileWith(t, readFile(t, path)))
		equal(t, "left", spendUpTo(t, newLimiter(t, tenADay(), copied), "user-42", 100), 6)
	})
}

func TestSavingResumesOnceTheFileCanBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		path := statePath(t)
		// Permissions would not stop root.
		is(t, os.MkdirAll(filepath.Join(path+".new", "in the way"), 0o700), nil)
		l := newLimiter(t, tenADay(), log.option(), adaptive.WithStateFile(path))
		spendUpTo(t, l, "user-42", 4)
		time.Sleep(time.Minute + time.Second)
		is(t, os.RemoveAll(path+".new"), nil)
		time.Sleep(time.Minute)
		log.says(t, "cannot be written", "being written again")
		copied := adaptive.WithStateFile(fileWith(t, readFile(t, path)))
		equal(t, "left", spendUpTo(t, newLimiter(t, tenADay(), copied), "user-42", 100), 6)
	})
}

// The sample was saved at the start of fake time, with 4 calls spent of each rule.
func TestTheFirstStateFormatIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var policy adaptive.Policy
		for _, algorithm := range []adaptive.Algorithm{adaptive.TokenBucket, adaptive.FixedWindow, adaptive.SlidingWindow} {
			policy.Rules = append(policy.Rules, adaptive.Rule{Name: algorithm.String(), Per: []string{"key", "resource"}, Algorithm: algorithm, Limit: adaptive.Per(10, aDay)})
		}
		l := newLimiter(t, adaptive.WithPolicy(policy), adaptive.WithStateFile(fileWith(t, readFile(t, "testdata/v1.state"))))
		explained, err := l.Explain(t.Context(), search())
		is(t, err, nil)
		equal(t, "rules", len(explained.Rules), 3)
		for _, rule := range explained.Rules {
			equal(t, rule.Name, rule.Remaining, 6)
		}
	})
}

func TestAFullKeyTableIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logbook
		l := newLimiter(t, perUser(adaptive.SlidingWindow, adaptive.Per(1, aDay)), adaptive.WithMaxKeys(10), log.option())
		for user := range 50 {
			_, err := l.Allow(t.Context(), adaptive.Request{Key: strconv.Itoa(user)})
			equal(t, "refused", errors.Is(err, adaptive.ErrLimited), user > 10)
			time.Sleep(time.Second)
		}
		log.says(t, "the key table is full")
	})
}
