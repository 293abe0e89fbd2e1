package adaptive

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/overload"
	"github.com/adaptived/adaptived/internal/overload/law"
	"github.com/adaptived/adaptived/internal/quota"
)

// config is everything that can change while a Limiter runs. A call reads it
// once, and a change replaces it whole.
type config struct {
	*compiledPolicy
	live LiveTuning
	mode Mode
	law  law.Config
	// replaced is closed when another config has been installed.
	replaced chan struct{}
}

// resolveSettings decides each setting: live tuning beats an option, and that the policy.
func (l *Limiter) resolveSettings(policy Option, live Tuning) settings {
	return newSettings(slices.Concat([]Option{policy}, l.options, []Option{live.option()})...)
}

func (l *Limiter) configure(p *compiledPolicy, live LiveTuning) (*config, error) {
	untuned, s := l.resolveSettings(p.tuning, Tuning{}), l.resolveSettings(p.tuning, live.Tuning)
	live.overrule(&s.law)
	if err := cmp.Or(untuned.validate(), s.validate()); err != nil {
		return nil, err
	}
	return &config{compiledPolicy: p, live: live, mode: s.mode, law: s.law, replaced: make(chan struct{})}, nil
}

func (l *Limiter) installLocked(c *config) {
	old := l.config.Swap(c)
	isolated := map[*overload.Pool]overload.Settings{}
	for _, e := range c.entries {
		if e.pool != l.overload.Main {
			isolated[e.pool] = c.poolSettings(c.modeOf(e))
		}
	}
	l.overload.Configure(c.poolSettings(c.mode), isolated)
	close(old.replaced)
}

// modeOf is the mode of a resource. Observe holds everywhere, so that it is
// always safe to turn on.
func (c *config) modeOf(e *resourceEntry) Mode {
	if e.hasMode && c.mode != Observe {
		return e.mode
	}
	return c.mode
}

// classify finds the call's entry among the resources, and with it its mode and priority.
func (c *config) classify(r *Request, d *Decision) {
	if d.entry, d.mode = c.unlisted, c.mode; len(c.entryOfPattern) > 0 {
		var priority Priority
		d.entry, d.mode, priority = c.treatment(r)
		r.Priority = cmp.Or(r.Priority, priority)
	}
}

func (c *config) quotaPolicy(mode Mode) quota.Policy {
	return quota.Policy{Rules: &c.rules, Observe: mode == Observe, DegradeAll: mode == Lenient, Replaced: c.replaced}
}

func (c *config) poolSettings(mode Mode) overload.Settings {
	s := overload.Settings{Law: c.law, Observe: mode == Observe}
	s.Law.Strict = mode == Strict
	return s
}

// PolicyStatus describes the policy in force, and the attempts to replace it.
type PolicyStatus struct {
	// Hash is the same wherever the policy is, whatever its comments or the order of its rules.
	Hash  string `json:"hash"`
	Rules int    `json:"rules"`
	// Keys is the number that the policy lists.
	Keys     int       `json:"keys,omitempty"`
	LoadedAt time.Time `json:"loaded_at,omitzero"`
	// Reloads and Failures count the attempts that succeeded and that did not.
	Reloads  uint64 `json:"reloads"`
	Failures uint64 `json:"failures"`
	// Error says why the latest attempt failed, if it did.
	Error string `json:"error,omitempty"`
}

// SetPolicy replaces the policy, all or nothing. What has been spent of a rule
// stays spent if the rule keeps its name and its Per. The Limiter keeps no
// reference to p, other than to its Keys. An error in p is a [PolicyErrors].
func (l *Limiter) SetPolicy(p Policy) error {
	return l.Reload(func() (Policy, error) { return p, nil })
}

// Reload sets the policy that load returns, and logs the result. If load or the
// policy fails, the old one stays in force and [Limiter.Status] shows why.
//
// Reloads take turns, so the policy that was read last is the one in force. load
// must not itself call Reload or SetPolicy.
func (l *Limiter) Reload(load func() (Policy, error)) error {
	l.reloading.Lock()
	defer l.reloading.Unlock()
	p, err := load()
	l.changing.Lock()
	defer l.changing.Unlock()
	if err == nil {
		err = l.setPolicyLocked(p)
	}
	status := *l.policyStatus.Load()
	defer l.policyStatus.Store(&status)
	if err != nil {
		status.Failures++
		status.Error = err.Error()
		l.settings.logger.Error("the policy was not loaded, so nothing has changed", "error", err)
		return err
	}
	status.Reloads++
	status.LoadedAt, status.Error = time.Now(), ""
	l.settings.logger.Info("policy loaded", "rules", len(p.Rules), "resources", len(p.Resources))
	return nil
}

func (l *Limiter) setPolicyLocked(p Policy) error {
	if err := p.validate(l.settings.store != nil); err != nil {
		return err
	}
	old := l.config.Load()
	next, err := l.configure(&compiledPolicy{tuning: p.Adaptive.option()}, old.live)
	if err != nil {
		return err
	}
	l.compile(next, p, old.compiledPolicy)
	l.installLocked(next)
	return nil
}

// Identify returns that part of the policy in force, with its header names in
// canonical form. The pointer changes with the policy. Do not write through it.
func (l *Limiter) Identify() *Identify { return &l.config.Load().identify }

// ExemptsProbe reports whether a health check of resource from a client's address
// should skip the Limiter. It should while it comes at a probe's pace, about 25 a
// second from one address, unless the policy spells the resource out with no *.
func (l *Limiter) ExemptsProbe(resource, address string) bool {
	return !l.config.Load().named[resource] && l.probes.Allow(address)
}

// RulesReadResource reports whether any rule or override goes by a call's resource.
func (l *Limiter) RulesReadResource() bool { return l.config.Load().rules.ReadsResource() }

// RulesReadMethod is [Limiter.RulesReadResource] for a call's method.
func (l *Limiter) RulesReadMethod() bool { return l.config.Load().rules.ReadsMethod() }

// Logger returns the Limiter's logger.
func (l *Limiter) Logger() *slog.Logger { return l.settings.logger }

// Mode returns the Limiter's mode.
func (l *Limiter) Mode() Mode { return l.config.Load().mode }
