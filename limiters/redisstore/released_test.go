package redisstore_test

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// releasedPolicy is the policy under which testdata/v1.json was written. Each
// rule matches the resource of its name.
func releasedPolicy() adaptive.Policy {
	key, ten := []string{"key"}, adaptive.Per(10, day)
	rules := []adaptive.Rule{
		{Name: "token", Per: key, Algorithm: adaptive.TokenBucket, Limit: ten},
		{Name: "leaky", Per: key, Algorithm: adaptive.LeakyBucket, Limit: ten, Burst: 3},
		{Name: "fixed", Per: key, Algorithm: adaptive.FixedWindow, Limit: ten},
		{Name: "sliding", Per: []string{"resource", "key"}, Algorithm: adaptive.SlidingWindow, Limit: ten},
		{Name: "concurrency", Algorithm: adaptive.Concurrency, Limit: adaptive.AtOnce(10)},
		{Name: "periods", Per: key, Algorithm: adaptive.SlidingWindow, Limit: adaptive.Per(20, day), Overrides: []adaptive.Override{
			{Match: adaptive.Match{Resource: []string{"periods/blocked"}}, Limit: adaptive.Per(0, day)},
			{Match: adaptive.Match{Resource: []string{"periods/hourly"}}, Limit: adaptive.Per(10, time.Hour)},
		}},
	}
	for i := range rules {
		rules[i].Shared, rules[i].Match.Resource = true, []string{rules[i].Name + "*"}
	}
	return adaptive.Policy{Rules: rules}
}

// testdata/v1.json has the keys that the first release wrote when alice had spent 3
// under each rule, and Redis's time just afterwards. Never write it anew.
func TestReleasedStateIsRead(t *testing.T) {
	t.Parallel()
	server, s, keys := withReleasedState(t, "testdata/v1.json")
	l := must(adaptive.New(withNoLoad(), adaptive.WithStore(s.Store), adaptive.WithPolicy(releasedPolicy())))
	defer l.Close()

	for _, c := range []struct {
		resource string
		// remaining is after one more call, which the two periods both count.
		remaining int
	}{{"token", 6}, {"fixed", 6}, {"sliding", 6}, {"concurrency", 6}, {"periods/hourly", 6}, {"periods", 15}} {
		d := must(l.Admit(t.Context(), adaptive.Request{Resource: c.resource, Key: "alice"}))
		equal(t, c.resource, d.Remaining, c.remaining)
		d.Done(adaptive.Success)
	}
	d, err := l.Allow(t.Context(), adaptive.Request{Resource: "leaky", Key: "alice"})
	equal(t, "leaky", err, adaptive.ErrLimited)
	equal(t, "the leaky bucket's gap", d.RetryAfter.Round(time.Minute), 3*day/10)

	_, err = l.Allow(t.Context(), adaptive.Request{Resource: "periods/blocked", Key: "alice"})
	equal(t, "blocked", err, adaptive.ErrLimited)
	equal(t, "after a blocked call", must(l.Allow(t.Context(), adaptive.Request{Resource: "periods", Key: "alice"})).Remaining, 14)
	equal(t, "keys", len(keysOf(server, "*:v1:[qc]:*")), keys)
	neverFellBack(t, s.Store)
}

// withReleasedState starts a server that holds the keys in file, at the time when they were written.
func withReleasedState(t *testing.T, file string) (_ *redistest.Server, _ *sharedCounter, keys int) {
	var sample struct {
		Time time.Time
		Keys map[string]string
	}
	if err := json.Unmarshal(must(os.ReadFile(file)), &sample); err != nil {
		t.Fatal(err)
	}
	server := redistest.Start(t)
	for key, value := range sample.Keys {
		server.Do("SET", key, string(must(hex.DecodeString(value))))
	}
	s := newSharedCounter(t, server, redisstore.DefaultPrefix)
	s.setTime(sample.Time)
	return server, s, len(sample.Keys)
}

// testdata/v1-spellings.json has the keys that the first release wrote when each of
// the first three requests had spent 3. Never write it anew.
func TestReleasedStateCountsUnderItsOwnSpelling(t *testing.T) {
	t.Parallel()
	_, s, _ := withReleasedState(t, "testdata/v1-spellings.json")
	l := must(adaptive.New(withNoLoad(), adaptive.WithStore(s.Store), adaptive.WithPolicy(adaptive.Policy{
		Identify: adaptive.Identify{KeyHeader: "Authorization"},
		Rules:    []adaptive.Rule{{Name: "shared", Per: []string{"key", "resource"}, Algorithm: adaptive.TokenBucket, Limit: adaptive.Per(10, day), Shared: true}},
	})))
	defer l.Close()
	for _, c := range []struct {
		key, resource string
		remaining     int
	}{
		{"Bearer t1", "/s/a", 6}, {"token t2", "/s/Get", 6}, {"t3", "/s/a", 6},
		{"bearer  t1", "/s/a", 5}, {"t1", "/S/A;x", 4}, {"Bearer t2", "/s/get", 8},
	} {
		equal(t, c.key+" at "+c.resource, must(l.Allow(t.Context(), adaptive.Request{Resource: c.resource, Key: c.key})).Remaining, c.remaining)
	}
	neverFellBack(t, s.Store)
}
