package adaptive

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/adaptived/adaptived/internal/quota"
	"github.com/adaptived/adaptived/internal/quota/match"
)

func (s location) checkRules(rules []Rule, hasStore bool) {
	overrides := 0
	for i := range rules {
		overrides += len(rules[i].Overrides)
	}
	const fix = "use per, or a list under match, to cover many callers at once"
	if !s.atMost(len(rules), MaxRules, "rules", fix) || !s.atMost(overrides, MaxOverrides, "overrides", fix) {
		return
	}
	seen := make(map[string]bool, len(rules))
	for i := range rules {
		r, at := &rules[i], s.item(i)
		switch name := at.in("name"); {
		case strings.TrimSpace(r.Name) == "":
			name.fail("the rule has no name", "add one, such as name: per-user")
		case len(r.Name) > MaxNameBytes:
			name.fail(fmt.Sprintf("the name is %d bytes long", len(r.Name)), fmt.Sprint("use at most ", MaxNameBytes))
		case !utf8.ValidString(r.Name) || strings.ContainsFunc(r.Name, unicode.IsControl):
			name.fail(fmt.Sprintf("the name %.40q is not one line of text", r.Name), "remove the control characters")
		case seen[r.Name]:
			name.fail(fmt.Sprintf("an earlier rule is also named %q", r.Name), "give each rule its own name")
		}
		seen[r.Name] = true
		if r.Shared && !hasStore {
			at.in("shared").fail(fmt.Sprintf("rule %.40q is shared, but there is no Redis", r.Name),
				"add --redis redis://HOST:6379 (in Go, adaptive.WithStore), or remove shared")
		}
		at.checkRule(r)
	}
}

func (s location) checkRule(r *Rule) {
	s.in("match").checkMatch(&r.Match)
	s.in("refusal").checkRefusal(r.Refusal)
	for i, name := range r.Per {
		if !quota.IsDimension(name) {
			s.in("per").item(i).fail(fmt.Sprintf("per cannot be %.40q", name), "use key, resource, priority, method, address or labels.NAME")
		} else if slices.Index(r.Per, name) < i {
			s.in("per").item(i).fail(fmt.Sprintf("per lists %.40q twice", name), "remove one")
		}
		if i == MaxLabels+5 {
			s.in("per").fail("per lists more than a call can have", "remove some")
			break
		}
	}
	algorithm := r.algorithm()
	if algorithm > Concurrency {
		s.in("algorithm").fail(fmt.Sprint(algorithm, " is unknown"), "use one of the five algorithms")
		return
	}
	s.checkLimit(algorithm, r.Limit, r.Burst)
	if r.Zone != nil && (algorithm != FixedWindow || !r.anyLimit(Limit.followsCalendar)) {
		s.in("zone").fail("zone has no effect, since the rule is no fixed window of days, weeks or months", "remove it, or put it under when")
	}
	s.checkSettling(r, algorithm)
	s.checkOnLimit(r.OnLimit)
	waits := r.OnLimit == Wait
	for i := range r.Overrides {
		o := &r.Overrides[i]
		s.in("overrides").item(i).checkOverride(algorithm, o)
		waits = waits || o.OnLimit != nil && *o.OnLimit == Wait
	}
	s.in("overrides").atMost(len(r.windowPeriods()), maxPeriods, "different periods in this rule", "write the limits over the same period")
	if wait := s.in("max_wait"); wait.checkMaxWait(r.MaxWait) && r.MaxWait > 0 && !waits {
		wait.fail("max_wait has no effect, since no call waits", "add on_limit: wait, or remove max_wait")
	}
	switch outage := s.in("on_outage"); {
	case r.OnOutage > RefuseAll:
		outage.fail(fmt.Sprint(r.OnOutage, " is unknown"), "use share, allow or refuse")
	case r.OnOutage != EnforceShare && !r.Shared:
		outage.fail("on_outage has no effect on a rule that is not shared", "add shared: true, or remove on_outage")
	}
}

func (s location) checkSettling(r *Rule, algorithm Algorithm) {
	if r.Counts > CountTokens {
		s.in("counts").fail(fmt.Sprint(r.Counts, " is unknown"), "use cost, calls or tokens")
	}
	for i, name := range r.Refund {
		if !quota.IsAnswer(name) {
			s.in("refund").item(i).fail(fmt.Sprintf("refund cannot be %.40q", name), "use a status such as 404, a class such as 2xx, or failure")
		}
	}
	if algorithm == Concurrency && len(r.Refund) > 0 {
		s.in("refund").fail("refund has no effect on a concurrency rule, whose slots always come back", "remove it")
	} else if algorithm == Concurrency && r.Counts == CountTokens {
		s.in("counts").fail("a concurrency rule cannot count tokens, which are known only at the end", "give the limit a period, or remove counts")
	}
}

func (s location) checkOnLimit(o OnLimit) {
	if o > Shadow {
		s.in("on_limit").fail(fmt.Sprint(o, " is unknown"), "use reject, wait, degrade or shadow")
	}
}

func (s location) checkOverride(algorithm Algorithm, o *Override) {
	s.in("match").checkMatch(&o.Match)
	if m := &o.Match; o.When == nil && m.Resource == nil && m.Method == nil && m.Key == nil && m.Address == nil && m.Priority == nil && len(m.Labels) == 0 {
		s.fail("this override fits every call at every time", "add match or when, or change the rule itself")
	}
	if o.OnLimit != nil {
		s.checkOnLimit(*o.OnLimit)
	}
	if o.OnLimit == nil || o.Limit.kind != noLimit || o.Burst != 0 {
		s.checkLimit(algorithm, o.Limit, o.Burst)
	}
	if o.When == nil {
		return
	}
	if slices.ContainsFunc(o.When.Days, func(d time.Weekday) bool { return d < time.Sunday || d > time.Saturday }) {
		s.in("when").in("days").fail("a day is not a day of the week", "use time.Sunday to time.Saturday")
	}
	if !o.When.End.IsZero() && !o.When.End.After(o.When.Start) {
		s.in("when").in("until").fail("until is not after from, so the override never applies", "give a later until: the day that it names is not included")
	}
	if from, to := o.When.From, o.When.To; from < 0 || from >= day || to < 0 || to > day {
		s.in("when").in("hours").fail(fmt.Sprintf("the hours are from %v to %v", from, to), "begin before 24:00, and end by it")
	}
}

func (s location) checkLimit(algorithm Algorithm, l Limit, burst int) {
	switch at := s.in("limit"); {
	case l.kind == noLimit:
		at.fail("there is no limit", "add one, such as limit: 100/s")
	case !(l.count >= 0 && l.count <= MaxCount):
		at.fail(fmt.Sprint("the limit's count is ", l.count), "use 0 to 1e15, or unlimited")
	case l.kind == atOnce && algorithm != Concurrency:
		at.fail(fmt.Sprintf("the limit %v has no period", l), fmt.Sprintf("write %v/s, or add algorithm: concurrency", l))
	case l.kind != perPeriod:
	case algorithm == Concurrency:
		at.fail(fmt.Sprintf("a concurrency limit has no period, but this one is %v", l), "write a bare number, such as limit: 10")
	case l.period < MinPeriod || l.period > MaxPeriod:
		at.fail(fmt.Sprint("the limit's period is ", l.period), "use 1ms to 3660 days")
	case l.months > 0 && algorithm != FixedWindow:
		at.fail(fmt.Sprintf("months differ in length, so a %v cannot count %v", algorithm, l), "use algorithm: fixed_window with no burst, or write the days, as in 30d")
	case l.months > 0 && l.count != math.Ceil(l.count):
		at.fail(fmt.Sprintf("the limit %v is not a whole number", l), "round it")
	case l.count > 0 && float64(l.period)*math.Ceil(l.count)/l.count > float64(MaxPeriod):
		at.fail("the limit is less than one call in 3660 days", "raise it, or write 0/s to block")
	}
	switch at := s.in("burst"); {
	case burst != 0 && !algorithm.IsBucket():
		at.fail(fmt.Sprintf("a %v rule has no burst", algorithm), "remove burst, or use algorithm: token_bucket")
	case burst < 0 || int64(burst) > MaxCount:
		at.fail(fmt.Sprint("burst is ", burst), "use 1 to 1e15")
	}
}

func (s location) checkMatch(m *Match) {
	s.in("resource").checkChoices(m.Resource != nil, len(m.Resource))
	s.in("key").checkChoices(m.Key != nil, len(m.Key))
	s.in("method").checkChoices(m.Method != nil, len(m.Method))
	for i, name := range m.Method {
		if match.Method(name) == "" {
			s.in("method").item(i).fail(fmt.Sprintf("%.40q is not a method", name), "use one such as GET, POST, PUT, PATCH or DELETE, and put several in [ ]")
		}
	}
	s.in("address").checkChoices(m.Address != nil, len(m.Address))
	s.in("address").checkNetworks(m.Address)
	s.in("priority").checkChoices(m.Priority != nil, len(m.Priority))
	for _, p := range m.Priority {
		s.checkPriority(p)
	}
	labels := s.in("labels")
	labels.atMost(len(m.Labels), MaxLabels, "labels to match", "no call has more, so remove some")
	for _, name := range slices.Sorted(maps.Keys(m.Labels)) {
		labels.in(name).checkLabelName(name)
		labels.in(name).checkChoices(true, len(m.Labels[name]))
	}
}

// checkChoices keeps a list that came out empty from selecting every call.
func (s location) checkChoices(given bool, count int) {
	if given && count == 0 {
		s.fail("the list is empty", "add a value, or remove what would use it")
	}
}
