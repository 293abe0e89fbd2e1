package main

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/daemon/proxy"
	"github.com/adaptived/adaptived/internal/daemon/sidecar"
	"github.com/adaptived/adaptived/policy"
	"github.com/adaptived/adaptived/signals"
)

type settings struct {
	flags *pflag.FlagSet
	// groups hold the same flags, and are named for their headings in the help.
	groups []*pflag.FlagSet

	listen, adminListen     string
	grpcListen, proxyListen string
	proxy                   proxy.Config
	shutdownDelay           time.Duration

	policy, stateFile string
	maxKeys           int
	redis             redisSettings

	mode                        adaptive.Mode
	alpha, beta, minQPS, maxQPS float64
	maxDelay, maxWait           time.Duration
	maxCPU, maxMemory           float64
	maxGoroutines               int

	watchPID                  int
	watchProcess, watchCgroup string
	watchHost                 bool
	cpuAllowance              float64

	sidecar sidecar.Config

	logFormat string
	logLevel  slog.Level

	// fromEnvironment lists the flags that a variable set.
	fromEnvironment  []string
	unknownVariables []string
}

func newSettings() *settings {
	s := &settings{flags: newFlagSet("adaptived")}

	f := s.group("Listeners")
	f.StringVar(&s.listen, "listen", "127.0.0.1:7070", "the `address` for decisions, or unix:PATH")
	f.StringVar(&s.adminListen, "admin-listen", "127.0.0.1:7071", "the `address` for the dashboard, /status, /tuning, /metrics and /explain")
	f.StringVar(&s.sidecar.AdminToken, "admin-token", "", "the `token` that callers from off loopback need there, except for /metrics and /healthz (default none)")
	f.StringVar(&s.grpcListen, "grpc-listen", "", "the `address` for Envoy's rate limit service (default off)")

	f = s.group("Reverse proxy")
	f.StringVar(&s.proxy.Upstream, "upstream", "", "be a reverse proxy for the service at this http, https or h2c `URL` (default off)")
	f.StringVar(&s.proxyListen, "proxy-listen", "127.0.0.1:7072", "the reverse proxy's `address`")
	f.DurationVar(&s.proxy.Timeout, "upstream-timeout", proxy.DefaultTimeout, "how long the upstream may keep a call waiting")

	f = s.group("Quotas")
	f.StringVar(&s.policy, "policy", "", "the policy `file`, reloaded when it changes and on SIGHUP (default none)")
	f.IntVar(&s.maxKeys, "max-keys", 0, "the keys whose quotas are held; past it the least spent are dropped (default what fits in an eighth of the memory, at least 1000000)")
	f.StringVar(&s.stateFile, "state-file", "", "the `file` that keeps spent quota across restarts, or off (default one for each policy file, in $STATE_DIRECTORY or ~/.local/state/adaptived)")
	s.redis.addFlags(f)

	f = s.group("The adaptive limit")
	f.TextVar(&s.mode, "mode", adaptive.Adaptive, "the `mode`: adaptive, strict, lenient or observe")
	f.Float64Var(&s.alpha, "alpha", adaptive.DefaultAlpha, "α, in (0, 1], in threshold = β × best success rate / α")
	f.Float64Var(&s.beta, "beta", adaptive.DefaultBeta, "β, above 1; only the ratio β/α acts")
	f.Float64Var(&s.minQPS, "min-qps", adaptive.DefaultMinQPS, "the threshold's floor; the brake and the concurrency limit may still admit fewer")
	f.Float64Var(&s.maxQPS, "max-qps", 0, "the threshold's ceiling. It holds calls back only under overload or in strict mode: for a cap at all times, use a rule (default none)")
	f.DurationVar(&s.maxDelay, "max-delay", adaptive.DefaultMaxDelay, "the delay that may build up inside the service; unless given, it grows for work that takes seconds")
	f.DurationVar(&s.maxWait, "max-wait", 0, "how long a call may wait here for a slot (default while its answer can still be on time)")
	f.Float64Var(&s.maxCPU, "max-cpu", adaptive.DefaultMaxCPU, "the fraction of CPU above which the brake may act")
	f.Float64Var(&s.maxMemory, "max-memory", adaptive.DefaultMaxMemory, "the fraction of memory above which the brake may act")
	f.IntVar(&s.maxGoroutines, "max-goroutines", adaptive.DefaultMaxGoroutines, "the watched threads above which the brake may act")

	f = s.group("Whose load may brake (by default its container's if it shares one, else nobody's)")
	f.IntVar(&s.watchPID, "watch-pid", 0, "read the load of this `pid` and its children")
	f.StringVar(&s.watchProcess, "watch-process", "", "read the load of the processes with this `name` and their children")
	f.StringVar(&s.watchCgroup, "watch-cgroup", "", "read the load of the cgroup at this `path`")
	f.BoolVar(&s.watchHost, "watch-host", false, "take the whole host's load for the service's")
	f.Float64Var(&s.cpuAllowance, "cpu-allowance", 0, "measure CPU against this many `cores` (default detected)")

	f = s.group("Leases")
	f.DurationVar(&s.sidecar.LeaseTimeout, "lease-timeout", adaptive.DefaultLeaseTimeout, "the life of a lease with no lease_ttl, at most 1h")
	f.IntVar(&s.sidecar.MaxLeases, "max-leases", sidecar.DefaultMaxLeases, "the leases held at once; a call for one more is refused")

	f = s.group("Stopping")
	f.DurationVar(&s.shutdownDelay, "shutdown-delay", 0, "how long to take calls after SIGTERM (default "+publicShutdownDelay.String()+" with --upstream or --grpc-listen, else none)")
	f.DurationVar(&s.sidecar.ShutdownTimeout, "shutdown-timeout", 10*time.Second, "how long calls in flight may take after that")

	f = s.group("Logging")
	f.StringVar(&s.logFormat, "log-format", "text", "the log's `format`: text or json")
	f.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "the lowest `level` logged: debug, info, warn or error")

	for _, group := range s.groups {
		s.flags.AddFlagSet(group)
	}
	return s
}

// group starts a section of the help, and returns the set for its flags.
func (s *settings) group(title string) *pflag.FlagSet {
	s.groups = append(s.groups, newFlagSet(title))
	return s.groups[len(s.groups)-1]
}

func (s *settings) limiterOptions() ([]adaptive.Option, error) {
	options := []adaptive.Option{
		adaptive.WithMaxWait(s.maxWait),
		adaptive.WithMaxCPU(s.maxCPU),
		adaptive.WithMaxMemory(s.maxMemory),
		adaptive.WithMaxGoroutines(s.maxGoroutines),
		adaptive.WithLeaseTimeout(sidecar.MaxLeaseTTL),
	}
	// An option overrides the policy and the limiter's own choice, so only the flags that were set become options.
	for flag, option := range map[string]adaptive.Option{
		"max-keys":  adaptive.WithMaxKeys(s.maxKeys),
		"max-delay": adaptive.WithMaxDelay(s.maxDelay),
		"mode":      adaptive.WithMode(s.mode),
		"alpha":     adaptive.WithAlpha(s.alpha),
		"beta":      adaptive.WithBeta(s.beta),
		"min-qps":   adaptive.WithMinQPS(s.minQPS),
		"max-qps":   adaptive.WithMaxQPS(s.maxQPS),
	} {
		if s.flags.Changed(flag) {
			options = append(options, option)
		}
	}
	if s.policy == "" {
		return options, nil
	}
	// The flags are checked against the file's settings, not the defaults that those replace.
	p, err := policy.Load(s.policy)
	return append(options, adaptive.WithPolicy(adaptive.Policy{Adaptive: p.Adaptive})), err
}

func watchFlags() []string {
	return []string{"watch-pid", "watch-process", "watch-cgroup", "watch-host"}
}

func (s *settings) watchFlagsSet() []string {
	return slices.DeleteFunc(watchFlags(), func(name string) bool {
		return !s.flags.Changed(name) || name == "watch-host" && !s.watchHost
	})
}

func (s *settings) source() (source signals.Source, err error) {
	// Surroundings and Host would report a bad CPU limit only as a missing signal.
	if cores := s.cpuAllowance; cores != 0 && (cores < 0.001 || math.IsNaN(cores) || math.IsInf(cores, 0)) {
		return nil, fmt.Errorf("cpu-allowance is %v, and must be a number of cores from 0.001 up, or 0 to detect it", cores)
	}
	cpuLimit, set := signals.WithCPUAllowance(s.cpuAllowance), s.watchFlagsSet()
	switch {
	case len(set) == 0:
		return signals.Surroundings(cpuLimit), nil
	case len(set) > 1:
		return nil, fmt.Errorf("--%s and --%s are both set: choose one thing to watch", set[0], set[1])
	case s.watchHost:
		return signals.Host(cpuLimit), nil
	case set[0] == "watch-pid":
		source, err = signals.Process(s.watchPID, cpuLimit)
	case set[0] == "watch-process":
		source, err = signals.Named(s.watchProcess, cpuLimit)
	default:
		source, err = signals.Cgroup(s.watchCgroup, cpuLimit)
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", set[0], err)
	}
	return source, nil
}

func (s *settings) logger(w io.Writer) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: s.logLevel}
	switch s.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("log-format is %q, and must be text or json", s.logFormat)
}
