package adaptive

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/adaptived/adaptived/breaker"
)

// PolicyError is one mistake in a [Policy].
type PolicyError struct {
	// Path leads to the mistake by the names of the policy file, such as
	// rules, 2, limit. It may end in a field that is absent.
	Path []string
	// Fix is empty if Cause says it.
	Cause, Fix string
}

func (e *PolicyError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", strings.Join(e.Path, "."), e.Cause, e.Fix), "; ")
}

// PolicyErrors lists the mistakes in a [Policy].
type PolicyErrors []*PolicyError

func (e PolicyErrors) Error() string {
	lines := make([]string, len(e))
	for i, mistake := range e {
		lines[i] = mistake.Error()
	}
	return strings.Join(lines, "\n")
}

// maxMistakes keeps the message for a generated policy short.
const maxMistakes = 100

// Validate returns nil or a [PolicyErrors], which holds the first hundred mistakes.
func (p Policy) Validate() error { return p.validate(true) }

func (p *Policy) validate(hasStore bool) error {
	var mistakes PolicyErrors
	root := location{mistakes: &mistakes}
	root.in("adaptive").checkTuning(p.Adaptive)
	root.in("identify").checkIdentify(&p.Identify)
	root.in("refusal").checkRefusal(p.Refusal)
	root.in("rules").checkRules(p.Rules, hasStore)
	root.in("resources").checkResources(p.Resources)
	if len(mistakes) > 0 {
		return mistakes
	}
	return nil
}

// location is a place in the policy that is being checked.
type location struct {
	path     []string
	mistakes *PolicyErrors
}

func (s location) in(field string) location {
	return location{append(slices.Clip(s.path), field), s.mistakes}
}

func (s location) item(i int) location { return s.in(strconv.Itoa(i)) }

func (s location) fail(cause, fix string) {
	if len(*s.mistakes) < maxMistakes {
		*s.mistakes = append(*s.mistakes, &PolicyError{Path: s.path, Cause: cause, Fix: fix})
	}
}

// relay reports another package's error, less the package's name.
func (s location) relay(err error) {
	if err != nil {
		_, cause, _ := strings.Cut(err.Error(), ": ")
		s.fail(cause, "")
	}
}

func (s location) atMost(count, most int, what, fix string) bool {
	if count > most {
		s.fail(fmt.Sprintf("there are %d %s, and may be at most %d", count, what, most), fix)
	}
	return count <= most
}

func (s location) checkTuning(t Tuning) {
	// An option may lower the floor, so max_qps is held only to the policy's own.
	floor := math.SmallestNonzeroFloat64
	for _, field := range [...]struct {
		name  string
		alone Tuning
	}{
		{"mode", Tuning{Mode: t.Mode}}, {"alpha", Tuning{Alpha: t.Alpha}}, {"beta", Tuning{Beta: t.Beta}},
		{"min_qps", Tuning{MinQPS: t.MinQPS}}, {"max_qps", Tuning{MaxQPS: t.MaxQPS}},
	} {
		settings := newSettings(WithMinQPS(floor), field.alone.option())
		err := settings.validate()
		if s.in(field.name).relay(err); err == nil {
			floor = settings.law.MinQPS
		}
	}
}

func (s location) checkIdentify(id *Identify) {
	s.in("trusted_proxies").checkNetworks(id.TrustedProxies)
	if at := s.in("address").in("header"); strings.EqualFold(id.AddressHeader, "Forwarded") {
		at.fail("Forwarded holds more than addresses", "use a header such as X-Real-IP, or remove it to read X-Forwarded-For")
	} else if id.AddressHeader != "" {
		at.checkHeader(id.AddressHeader)
	}
	if id.KeyHeader != "" {
		s.in("key").in("header").checkHeader(id.KeyHeader)
	}
	if id.PriorityHeader != "" {
		s.in("priority").in("header").checkHeader(id.PriorityHeader)
	}
	labels := s.in("labels")
	labels.atMost(len(id.LabelHeaders), MaxLabels, "labels", "remove some")
	for _, name := range slices.Sorted(maps.Keys(id.LabelHeaders)) {
		labels.in(name).checkLabelName(name)
		labels.in(name).in("header").checkHeader(id.LabelHeaders[name])
	}
}

func (s location) checkNetworks(networks []netip.Prefix) {
	for i, network := range networks {
		if !network.IsValid() {
			s.item(i).fail("this is not a network", "write one such as 10.0.0.0/8")
		}
	}
}

func (s location) checkHeader(name string) {
	foreign := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	if name == "" || strings.ContainsFunc(name, foreign) {
		s.fail(fmt.Sprintf("%.40q is not a header's name", name), "write one such as X-Api-Key, with no colon or space")
	}
}

func (s location) checkLabelName(name string) {
	if name == "" || len(name) > MaxLabelBytes {
		s.fail(fmt.Sprintf("a label's name is %d bytes long", len(name)), fmt.Sprint("use 1 to ", MaxLabelBytes))
	}
}

func (s location) checkPriority(p Priority) {
	if !isPriority(p) {
		s.in("priority").fail(fmt.Sprint(p, " is unknown"), "use low, normal, high or critical")
	}
}

func (s location) checkResources(resources []Resource) {
	if !s.atMost(len(resources), MaxResources, "resources", "cover several with a list or a *") {
		return
	}
	seen, isolated := map[string]int{}, 0
	for i := range resources {
		r, at := &resources[i], s.item(i)
		if len(r.Match) == 0 {
			at.in("match").fail("the entry matches no resource", "add a pattern, such as match: /search*")
		}
		for _, pattern := range r.Match {
			if first, ok := seen[pattern]; ok && first != i {
				at.in("match").fail(fmt.Sprintf("an earlier entry also matches %.60q, and only one applies", pattern), "merge the two")
			}
			seen[pattern] = i
		}
		at.checkPriority(r.Priority)
		if r.Mode != nil && *r.Mode > Observe {
			at.in("mode").fail(fmt.Sprint(*r.Mode, " is unknown"), "use adaptive, strict, lenient or observe")
		}
		at.in("max_wait").checkMaxWait(r.MaxWait)
		at.in("breaker").checkBreaker(r.Breaker)
		if r.Fallback != nil {
			at.in("fallback").relay(r.Fallback.Validate())
		}
		if r.Isolate {
			isolated++
		}
	}
	s.atMost(isolated, maxIsolated, "isolated entries", "let one entry match those that share a capacity")
}

func (s location) checkMaxWait(wait time.Duration) (valid bool) {
	if valid = wait >= 0 && wait <= longestWait; !valid {
		s.fail(fmt.Sprint("max_wait is ", wait), "use a duration above 0 and at most 1h")
	}
	return valid
}

// checkBreaker tries each field alone, to name it as the file does.
func (s location) checkBreaker(b breaker.Settings) {
	for _, field := range [...]struct {
		name  string
		alone breaker.Settings
	}{
		{"failure_ratio", breaker.Settings{FailureRatio: b.FailureRatio}}, {"min_requests", breaker.Settings{MinRequests: b.MinRequests}},
		{"window", breaker.Settings{Window: b.Window}}, {"open_for", breaker.Settings{OpenFor: b.OpenFor}},
		{"probe_timeout", breaker.Settings{ProbeTimeout: b.ProbeTimeout}},
	} {
		if err := field.alone.Validate(); err != nil {
			_, rest, _ := strings.Cut(err.Error(), " is ")
			s.in(field.name).fail(field.name+" is "+rest, "")
		}
	}
}
