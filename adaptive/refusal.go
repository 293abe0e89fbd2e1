package adaptive

import (
	"cmp"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

	"github.com/adaptived/adaptived/degrade"
)

// Refusal is what an HTTP client is told when it is refused. The status stays the limiter's.
type Refusal struct {
	// ContentType defaults to plain text. With no Body the usual one is sent.
	ContentType, Body string
	// Headers are added to the usual ones, and also to a fallback.
	Headers map[string]string
}

// The bounds on a Refusal, which is copied into every refused call's answer.
const (
	maxRefusalBytes   = 64 << 10
	maxRefusalHeaders = 32
)

// RefusalBy returns the policy's answer for a call that the named rule refused, or that
// something else did if the name is "". It is nil if the policy has none. Do not write through it.
func (l *Limiter) RefusalBy(rule string) *Refusal {
	refusals := l.config.Load().refusals
	return cmp.Or(refusals[rule], refusals[""])
}

// compileRefusals lays each rule's refusal over the policy's, which is under the name "".
func compileRefusals(p *Policy) map[string]*Refusal {
	refusals := map[string]*Refusal{}
	if p.Refusal != nil {
		refusals[""] = p.Refusal.over(new(Refusal))
	}
	for i := range p.Rules {
		if r := &p.Rules[i]; r.Refusal != nil {
			refusals[r.Name] = r.Refusal.over(cmp.Or(refusals[""], new(Refusal)))
		}
	}
	return refusals
}

func (r *Refusal) over(base *Refusal) *Refusal {
	merged := &Refusal{cmp.Or(r.ContentType, base.ContentType), cmp.Or(r.Body, base.Body), map[string]string{}}
	maps.Copy(merged.Headers, base.Headers)
	for name, value := range r.Headers {
		merged.Headers[textproto.CanonicalMIMEHeaderKey(name)] = value
	}
	// A page from another origin can read only the headers that are exposed to it.
	const expose = "Access-Control-Expose-Headers"
	if _, exposed := merged.Headers[expose]; !exposed && merged.Headers["Access-Control-Allow-Origin"] != "" {
		merged.Headers[expose] = "Retry-After, Retry-After-Ms, RateLimit, RateLimit-Policy, Adaptived-Reason, Adaptived-Rule"
	}
	return merged
}

func (s location) checkRefusal(r *Refusal) {
	if r == nil {
		return
	}
	s.in("content_type").relay(degrade.Response{ContentType: r.ContentType}.Validate())
	if r.ContentType != "" && r.Body == "" {
		s.in("content_type").fail("content_type has no effect without a body", "add one, or remove content_type")
	}
	s.in("body").atMost(len(r.Body), maxRefusalBytes, "bytes in the body", "shorten it")
	s.in("headers").atMost(len(r.Headers), maxRefusalHeaders, "headers", "remove some")
	own := []string{"connection", "content-length", "content-type", "ratelimit", "ratelimit-policy", "retry-after", "retry-after-ms", "trailer", "transfer-encoding", "upgrade"}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		at, lower := s.in("headers").in(name), strings.ToLower(name)
		if at.checkHeader(name); slices.Contains(own, lower) || strings.HasPrefix(lower, "adaptived-") {
			at.fail(fmt.Sprintf("the header %.40s is the limiter's own", name), "remove it; the body's type goes in content_type")
		} else if value := r.Headers[name]; len(value) > MaxLabelBytes || strings.ContainsFunc(value, unicode.IsControl) {
			at.fail(fmt.Sprintf("the header %.40s is not one line of up to %d bytes", name, MaxLabelBytes), "shorten it, and remove line breaks")
		}
	}
}
