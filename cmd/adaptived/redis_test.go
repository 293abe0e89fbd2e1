package main

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/internal/testkit/testport"
)

// fleet is daemons that share a quota of 90 a day for each key.
type fleet []*daemon

func startFleet(t *testing.T, size int, url, timeout string) (f fleet) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	save(t, path, "rules:\n  - {name: per-user, per: [key], limit: 90/day, shared: true}\n")
	for range size {
		// With a high floor only the rule refuses, however loaded the machine.
		f = append(f, startDaemon(t, []string{"ADAPTIVED_REDIS=" + url}, "--policy", path, "--redis-timeout", timeout, "--min-qps=1e6"))
	}
	return f
}

func (f fleet) await(up bool, outages uint64) {
	for _, d := range f {
		redistest.Eventually(d.t, fmt.Sprintf("up is %t after %d outages", up, outages), func() bool {
			s := d.status().Store
			return s.Up == up && s.Outages >= outages && s.Nodes == len(f)
		})
	}
}

// want makes so many calls at each daemon, four at a time, and checks how many are admitted in all.
func (f fleet) want(key string, calls int, want int64) {
	t := f[0].t
	t.Helper()
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 4 * len(f) {
		callers.Go(func() {
			for range calls / 4 {
				response, err := http.Get("http://" + f[i%len(f)].Listen + "/allow?key=" + key)
				if err != nil {
					t.Error(err)
					return
				}
				body, _ := io.ReadAll(response.Body)
				response.Body.Close()
				if response.StatusCode == http.StatusOK {
					admitted.Add(1)
				} else if !strings.Contains(string(body), `"rule":"per-user"`) {
					t.Errorf("%s: %s", response.Status, body)
				}
			}
		})
	}
	if callers.Wait(); admitted.Load() != want {
		t.Errorf("%s: %d calls were admitted, want %d", key, admitted.Load(), want)
	}
}

func TestDaemonsShareAQuotaThroughOutages(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := startFleet(t, 3, server.URL(), "2s")
	f.await(true, 0)
	f.want("spent", 100, 90)
	server.Do("SCRIPT", "FLUSH")
	f[:1].want("one-node", 100, 90)

	server.Freeze()
	f.await(false, 1)
	f.want("spent", 20, 0)
	f.want("frozen", 100, 90)
	server.Thaw()
	f.await(true, 1)
	f.want("one-node", 20, 0)
	f.want("frozen", 20, 0)

	server.Kill()
	f.await(false, 2)
	f[:1].want("killed", 100, 30)
	f[0].wantMetric("adaptived_redis_up 0")
	server.Restart()
	f.await(true, 2)
	f[:1].want("restarted", 100, 90)
	f.want("one-node", 20, 0)
	f.want("killed", 100, 60)
	if log := f[0].stop(syscall.SIGTERM); !strings.Contains(log, "Redis is out of reach") || !strings.Contains(log, "sharing quotas") {
		t.Errorf("the log is %s", log)
	}
}

func TestDaemonsShareAQuotaThroughAFailover(t *testing.T) {
	t.Parallel()
	set := redistest.StartSentinel(t)
	f := startFleet(t, 3, set.URL(), "20s")
	f.await(true, 0)
	f.want("ada", 20, 60)
	set.FailOver(func() { f.await(false, 1) })
	f.await(true, 1)
	f.want("ada", 100, 30)
}

func TestDaemonsShareAQuotaInACluster(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, redistest.StartCluster(t)[0].URL(), "20s")
	f.await(true, 0)
	for key := range 6 {
		f.want(fmt.Sprint(key), 60, 90)
	}
}

func TestTheDaemonStartsWithoutRedisAndHidesThePassword(t *testing.T) {
	t.Parallel()
	addr := testport.Reserve(t)
	url := "redis://ada:hunter2@" + addr
	f := startFleet(t, 1, url, "50ms")
	f.want("ada", 100, 90)
	if s := f[0].status().Store; s.Up || s.Address != "redis://"+addr || s.DecidedAlone != 100 || strings.Contains(s.Error, "hunter2") {
		t.Errorf("the status is %+v", s)
	}

	for want, args := range map[string][]string{
		"--redis-prefix":      {"--redis", url, "--help"},
		"the Redis URL":       {"--redis", url + "/x"},
		"redis-timeout is 0s": {"--redis", url, "--redis-timeout=0"},
		"redis-prefix is":     {"--redis", url, "--redis-prefix={a}"},
		"mean --redis?":       {"-redis=" + url},
		"unexpected argument": {"--mode=strict", url},
		"percent-encoded":     {"--redis", "ada:hunter2@" + addr},
	} {
		// A bad setting that slips through fails on the address, and does not serve for ever.
		cmd := exec.CommandContext(t.Context(), "adaptived", append([]string{"--listen=nowhere"}, args...)...)
		cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
		if said, _ := cmd.CombinedOutput(); !strings.Contains(string(said), want) || strings.Contains(string(said), "hunter2") {
			t.Errorf("%q: %s", args, said)
		}
	}
}

func TestTheDaemonPresentsACertificateToRedis(t *testing.T) {
	t.Parallel()
	file, empty := redistest.Certificate(t, "localhost"), filepath.Join(t.TempDir(), "empty.pem")
	save(t, empty, "")
	url := "rediss://localhost:" + redistest.Start(t, redistest.TLS(file)...).TLSPort()
	fleet{startDaemon(t, nil, "--redis", url, "--redis-timeout=20s", "--redis-ca", file, "--redis-cert", file)}.await(true, 0)

	for want, args := range map[string][]string{
		"--redis-ca: open":            {"--redis", url, "--redis-ca", file + ".missing"},
		"has no PEM certificate":      {"--redis", url, "--redis-ca", empty},
		"--redis-key needs":           {"--redis", url, "--redis-key", file},
		"--redis-key: tls: failed to": {"--redis", url, "--redis-cert", file, "--redis-key", empty},
		"need --redis":                {"--redis-ca", file},
	} {
		cmd := exec.CommandContext(t.Context(), "adaptived", append([]string{"--listen=nowhere"}, args...)...)
		cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
		if said, _ := cmd.CombinedOutput(); !strings.Contains(string(said), want) {
			t.Errorf("%q: %s", args, said)
		}
	}
}

func TestDaemonsWithDifferentPoliciesShareOnlyUnderAPrefix(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL()
	start := func(limit string, args ...string) fleet {
		path := filepath.Join(t.TempDir(), "policy.yaml")
		save(t, path, "rules:\n  - {name: per-user, per: [key], limit: "+limit+", shared: true}\n")
		return fleet{startDaemon(t, nil, append(args, "--policy", path, "--redis", url, "--redis-timeout=20s", "--min-qps=1e6")...)}
	}
	start("8/day").want("ada", 20, 8)
	start("12/day").want("ada", 20, 12)
	start("10/day", "--redis-prefix=adaptived:").want("ada", 20, 2)
}
