package adaptive

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/adaptived/adaptived/breaker"
	"github.com/adaptived/adaptived/internal/overload/brake"
	"github.com/adaptived/adaptived/internal/overload/gate"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
	"github.com/adaptived/adaptived/signals"
)

// The settings that hold where no option is given.
const (
	DefaultAlpha         = law.DefaultAlpha
	DefaultBeta          = law.DefaultBeta
	DefaultMinQPS        = law.DefaultMinQPS
	DefaultMaxDelay      = law.DefaultAllowance
	DefaultMaxCPU        = law.DefaultMaxCPU
	DefaultMaxMemory     = law.DefaultMaxMemory
	DefaultMaxGoroutines = law.DefaultMaxGoroutines
	DefaultLeaseTimeout  = gate.DefaultLeaseTimeout
	defaultMaxFallbacks  = 256
)

// longestWait bounds each setting of how long a call may wait.
const longestWait = time.Hour

// Option changes one setting of a [Limiter].
type Option func(*settings)

type settings struct {
	law          law.Config
	mode         Mode
	source       signals.Source
	breaker      breaker.Settings
	maxFallbacks int
	leaseTimeout time.Duration
	maxWait      time.Duration
	logger       *slog.Logger
	policy       Policy
	// maxKeys is nil for the default.
	maxKeys   *int
	stateFile string
	store     keytable.Store
}

// WithPolicy sets the first policy. See [Limiter.SetPolicy].
func WithPolicy(p Policy) Option { return func(s *settings) { s.policy = p } }

// WithMaxKeys bounds the keys that all rules together hold in this process. The
// default is what fits in an eighth of its memory limit, and at least a million.
func WithMaxKeys(count int) Option { return func(s *settings) { s.maxKeys = &count } }

// WithStateFile keeps what has been spent of the rules across restarts. [New] reads
// the file at path, and it is saved every 5 s and by [Limiter.Close]. A fault of
// the file is logged, and stops nothing. The default, or "", is no file.
func WithStateFile(path string) Option { return func(s *settings) { s.stateFile = path } }

// WithStore sets where shared rules count; see package redisstore. The Limiter
// does not close it.
func WithStore(store keytable.Store) Option { return func(s *settings) { s.store = store } }

// WithAlpha sets α, in (0, 1], in threshold = β × maxSuccessQPS / α. Only the
// ratio β/α acts: it is the headroom above the best rate seen.
func WithAlpha(alpha float64) Option { return func(s *settings) { s.law.Alpha = alpha } }

// WithBeta sets β, which is above 1. See [WithAlpha].
func WithBeta(beta float64) Option { return func(s *settings) { s.law.Beta = beta } }

// WithMode sets the mode.
func WithMode(mode Mode) Option { return func(s *settings) { s.mode = mode } }

// WithMinQPS sets the threshold's floor.
func WithMinQPS(qps float64) Option { return func(s *settings) { s.law.MinQPS = qps } }

// WithMaxQPS sets the threshold's ceiling, or none if qps is 0. Like the
// threshold, it binds only under overload unless the mode is [Strict].
func WithMaxQPS(qps float64) Option { return func(s *settings) { s.law.MaxQPS = qps } }

// WithMaxDelay sets how much later than an idle service an answer may come and
// still be useful. Under a lasting overload the added delay is kept below it. The
// calls of a burst may wait for ten times as long, up to a second, and twice that
// if the service pauses.
//
// Without this option it is [DefaultMaxDelay] for work of up to half a second, and
// doubles for work that takes four times as long.
func WithMaxDelay(delay time.Duration) Option {
	return func(s *settings) { s.law.Allowance, s.law.AllowanceGrows = delay, false }
}

// WithMaxWait sets how long a call may wait in the Limiter for a slot before it is
// refused, up to an hour. The delay inside the service stays under the maximum
// delay. With 0, the default, a call waits only while its answer can still be on time.
func WithMaxWait(wait time.Duration) Option { return func(s *settings) { s.maxWait = wait } }

// WithMaxCPU sets the fraction of the available CPU above which the brake may act.
func WithMaxCPU(fraction float64) Option {
	return func(s *settings) { s.law.Max[brake.CPU] = fraction }
}

// WithMaxMemory sets the fraction of the memory limit above which the brake may act.
func WithMaxMemory(fraction float64) Option {
	return func(s *settings) { s.law.Max[brake.Memory] = fraction }
}

// WithMaxGoroutines sets the number of goroutines above which the brake may act.
func WithMaxGoroutines(count int) Option {
	return func(s *settings) { s.law.Max[brake.Goroutines] = float64(count) }
}

// WithSignals sets whose load is read. The default, or nil, is this process.
// The Limiter must be the source's only reader.
func WithSignals(source signals.Source) Option { return func(s *settings) { s.source = source } }

// WithBreaker sets when a resource's breaker opens, and for how long.
func WithBreaker(b breaker.Settings) Option { return func(s *settings) { s.breaker = b } }

// WithMaxFallbacks bounds the fallbacks that run at once.
func WithMaxFallbacks(count int) Option { return func(s *settings) { s.maxFallbacks = count } }

// WithLeaseTimeout sets how long a call that never reports back may hold its
// slot. The slot is freed after between once and twice that time, or later
// in a service whose calls usually take more than a tenth of it. A slot in a
// concurrency rule is freed at that time exactly.
func WithLeaseTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.leaseTimeout = timeout }
}

// WithLogger sets where the Limiter says that shedding starts and stops, that a
// breaker changes state, or that a signal is lost. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// newSettings applies the options in order to the defaults.
func newSettings(options ...Option) settings {
	s := settings{law: law.DefaultConfig(), maxFallbacks: defaultMaxFallbacks, leaseTimeout: DefaultLeaseTimeout}
	s.apply(options)
	s.logger = cmp.Or(s.logger, slog.Default())
	return s
}

func (s *settings) keyBound() int {
	// A key takes 67 bytes just after the table has grown.
	const bytesPerKey, leastKeys = 67, 1_000_000
	if s.maxKeys != nil {
		return *s.maxKeys
	}
	return int(min(max(signals.MemoryLimit()/8/bytesPerKey, leastKeys), keytable.MaxKeys))
}

func (s *settings) apply(options []Option) {
	for _, option := range options {
		if option != nil {
			option(s)
		}
	}
}

// Each condition says what is right, so that NaN fails it.
func (s *settings) validate() error {
	c, maxKeys := s.law, *cmp.Or(s.maxKeys, new(1))
	return errors.Join(
		require(c.Alpha > 0 && c.Alpha <= 1, "alpha", c.Alpha, "above 0 and at most 1"),
		require(c.Beta > 1 && !math.IsInf(c.Beta, 0), "beta", c.Beta, "a finite number above 1"),
		require(s.mode <= Observe, "mode", s.mode, "adaptive, strict, lenient or observe"),
		require(c.MinQPS > 0 && c.MinQPS <= law.MaxRate, "min-qps", c.MinQPS, "above 0 and at most 1e9"),
		require(c.MaxQPS >= 0 && c.MaxQPS <= law.MaxRate, "max-qps", c.MaxQPS, "from 0, for no ceiling, to 1e9"),
		require(!(c.MaxQPS > 0 && c.MaxQPS < c.MinQPS), "max-qps", c.MaxQPS, fmt.Sprint("at least min-qps, which is ", c.MinQPS)),
		require(c.Allowance >= time.Millisecond && c.Allowance <= time.Minute, "max-delay", c.Allowance, "from 1ms to 1m"),
		require(s.maxWait >= 0 && s.maxWait <= longestWait, "max-wait", s.maxWait, "from 0, to leave it to the limiter, to 1h"),
		require(c.Max[brake.CPU] > 0 && c.Max[brake.CPU] <= 1, "max-cpu", c.Max[brake.CPU], "a fraction above 0 and at most 1, such as 0.9"),
		require(c.Max[brake.Memory] > 0 && c.Max[brake.Memory] <= 1, "max-memory", c.Max[brake.Memory], "a fraction above 0 and at most 1, such as 0.9"),
		require(c.Max[brake.Goroutines] >= 1, "max-goroutines", c.Max[brake.Goroutines], "at least 1"),
		require(s.maxFallbacks >= 1, "max-fallbacks", s.maxFallbacks, "at least 1"),
		require(maxKeys >= 1 && maxKeys <= keytable.MaxKeys, "max-keys", maxKeys, fmt.Sprint("from 1 to ", keytable.MaxKeys)),
		require(s.leaseTimeout > 0, "lease-timeout", s.leaseTimeout, "above 0"),
	)
}

func require[T float64 | int | time.Duration | Mode](holds bool, name string, value T, want string) error {
	if holds {
		return nil
	}
	return fmt.Errorf("adaptive: %s is %v, and must be %s", name, value, want)
}
