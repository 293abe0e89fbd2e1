package sidecar

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

const (
	formType    = "application/x-www-form-urlencoded"
	labelPrefix = "label."
	// maxParameters is above any valid call's. fasthttp keeps 70 bytes for each, which can be written in two.
	maxParameters = 4 * adaptive.MaxLabels
)

// view returns b as a string without copying it. fasthttp reuses b, so the
// string must not outlive the request; the Limiter keeps none.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// eachParameter calls set for the parameters in the query, and then for those in the body.
func eachParameter(r *fasthttp.Request, set func(name, value []byte) error) error {
	body := r.Body()
	if err := errors.Join(checkEscapes(r.URI().QueryString()), checkBody(r, body)); err != nil {
		return err
	}
	if count := strings.Count(view(r.URI().QueryString()), "&") + strings.Count(view(body), "&") + 1; count > maxParameters {
		return fmt.Errorf("there are %d parameters, and may be at most %d: a call may have %d labels", count, maxParameters, adaptive.MaxLabels)
	}
	for _, args := range [...]*fasthttp.Args{r.URI().QueryArgs(), r.PostArgs()} {
		for name, value := range args.All() {
			if err := set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkBody(r *fasthttp.Request, body []byte) error {
	const fix = "send the parameters in the query, or as a form (" + formType + ")"
	if len(body) == 0 {
		return nil
	}
	// curl -d labels JSON as a form.
	if body[0] == '{' {
		return errors.New("the body is JSON: " + fix)
	}
	contentType := view(r.Header.ContentType())
	if mediaType, _, _ := strings.Cut(contentType, ";"); !strings.EqualFold(strings.TrimRight(mediaType, " \t"), formType) {
		return fmt.Errorf("the body's Content-Type is %.60q: %s", contentType, fix)
	}
	return checkEscapes(body)
}

// checkEscapes finds the broken escapes that fasthttp would take as plain text.
func checkEscapes(encoded []byte) error {
	for at := 0; ; at++ {
		next := bytes.IndexByte(encoded[at:], '%')
		if next < 0 {
			return nil
		}
		at += next
		if at+2 >= len(encoded) || !isHex(encoded[at+1]) || !isHex(encoded[at+2]) {
			name := encoded[bytes.LastIndexByte(encoded[:at], '&')+1:]
			if end := bytes.IndexAny(name, "=&"); end >= 0 {
				name = name[:end]
			}
			return fmt.Errorf("parameter %.40q has a %% without two hex digits: write a percent sign as %%25", name)
		}
	}
}

func isHex(b byte) bool { return strings.IndexByte("0123456789abcdefABCDEF", b) >= 0 }

// once notes that a parameter was given, and fails the second time.
func once(given *bool, name []byte) error {
	if *given {
		return repeated(name)
	}
	*given = true
	return nil
}

func repeated(name []byte) error { return fmt.Errorf("parameter %.40q is given more than once", name) }

func unknown(name []byte, known string) error {
	return fmt.Errorf("parameter %.40q is unknown: use %s", name, known)
}

func malformed(name, value []byte, want string) error {
	return fmt.Errorf("%s is %.40q, and must be %s", name, value, want)
}

func parseWhole(name, value []byte, least, most int) (int, error) {
	n, err := strconv.Atoi(view(value))
	if err != nil || n < least || n > most {
		return 0, malformed(name, value, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n, nil
}

func parseBool(name, value []byte) (bool, error) {
	set, err := strconv.ParseBool(view(value))
	if err != nil {
		return false, malformed(name, value, "true or false")
	}
	return set, nil
}

func checkLength(name, value []byte, limit int) error {
	if len(value) > limit {
		return fmt.Errorf("%.40s is %d bytes long, and may be at most %d", name, len(value), limit)
	}
	return nil
}

// allowParameters is one call to /allow or /explain. Its strings are views of the request.
type allowParameters struct {
	request adaptive.Request
	lease   bool
	// ttl is 0 if the call did not choose one.
	ttl     time.Duration
	aliases [1]string
	given   struct{ resource, route, method, preflight, key, address, cost, priority, lease, ttl bool }
}

// read overwrites p, and reuses its buffer for labels.
func (p *allowParameters) read(r *fasthttp.Request) error {
	*p = allowParameters{request: adaptive.Request{Labels: p.request.Labels[:0]}}
	if err := eachParameter(r, p.set); err != nil {
		return err
	}
	if p.given.ttl && !p.lease {
		return errors.New("lease_ttl needs lease=true")
	}
	return nil
}

func (p *allowParameters) set(name, value []byte) (err error) {
	var given *bool
	switch string(name) {
	case "resource":
		given, err = &p.given.resource, checkLength(name, value, adaptive.MaxResourceBytes)
		// A caller may pass on a path as its client sent it, and only an alias is decoded.
		if p.request.Resource = view(value); bytes.HasPrefix(value, []byte("/")) && bytes.Contains(value, []byte("%")) {
			p.request.Aliases = append(p.aliases[:0], p.request.Resource)
		}
	case "route":
		given, err = &p.given.route, checkLength(name, value, adaptive.MaxResourceBytes)
		p.request.Route = view(value)
	case "method":
		given, p.request.Method = &p.given.method, view(value)
	case "preflight":
		given = &p.given.preflight
		p.request.Preflight, err = parseBool(name, value)
	case "address":
		given = &p.given.address
		if p.request.Address = identify.Address(view(value)); len(value) > 0 && !p.request.Address.IsValid() {
			err = malformed(name, value, "an IP address, such as 192.0.2.7")
		}
	case "key":
		given, err = &p.given.key, checkLength(name, value, adaptive.MaxKeyBytes)
		p.request.Key = view(value)
	case "priority":
		given, err = &p.given.priority, p.request.Priority.UnmarshalText(value)
	case "cost":
		given = &p.given.cost
		p.request.Cost, err = parseWhole(name, value, 0, adaptive.MaxCost)
	case "lease":
		given = &p.given.lease
		p.lease, err = parseBool(name, value)
	case "lease_ttl":
		given = &p.given.ttl
		if p.ttl, err = time.ParseDuration(view(value)); err != nil || !isLeaseTTL(p.ttl) {
			err = malformed(name, value, "a duration such as 90s, "+leaseTTLRange)
		}
	default:
		return p.addLabel(name, value)
	}
	if err != nil {
		return err
	}
	return once(given, name)
}

func (p *allowParameters) addLabel(name, value []byte) error {
	label, isLabel := strings.CutPrefix(view(name), labelPrefix)
	switch labels := p.request.Labels; {
	case !isLabel || label == "":
		return unknown(name, "resource, route, method, preflight, key, address, cost, priority, label.NAME, lease or lease_ttl")
	case len(label) > adaptive.MaxLabelBytes:
		return fmt.Errorf("the name of %.40s… is %d bytes long, and may be at most %d", name, len(label), adaptive.MaxLabelBytes)
	case slices.ContainsFunc(labels, func(l adaptive.Label) bool { return l.Name == label }):
		return repeated(name)
	case len(labels) == adaptive.MaxLabels:
		return fmt.Errorf("%.40s is one label too many: a call may have %d", name, adaptive.MaxLabels)
	}
	p.request.Labels = append(p.request.Labels, adaptive.Label{Name: label, Value: view(value)})
	return checkLength(name, value, adaptive.MaxLabelBytes)
}

// resetParameters is one call to /reset.
type resetParameters struct {
	allowParameters
	rule    string
	hasRule bool
}

func (p *resetParameters) read(r *fasthttp.Request) error {
	err := eachParameter(r, func(name, value []byte) error {
		if string(name) != "rule" {
			return p.set(name, value)
		}
		p.rule = view(value)
		return once(&p.hasRule, name)
	})
	if err == nil && p.rule == "" {
		return errors.New("rule is missing: give the name of one")
	}
	return err
}

// doneParameters is one call to /done.
type doneParameters struct {
	lease        []byte
	outcome      adaptive.Outcome
	cost, status int
	given        struct{ lease, outcome, cost, status bool }
}

// report ends the call that d admitted.
func (p *doneParameters) report(d adaptive.Decision) {
	if p.given.cost {
		_ = d.Settle(p.cost) // it has been checked
	}
	if p.given.status {
		d.SetStatus(p.status)
	}
	d.Done(p.outcome)
}

const outcomeNames = "success, failure or ignored"

func (p *doneParameters) read(r *fasthttp.Request) error {
	switch err := eachParameter(r, p.set); {
	case err != nil:
		return err
	case len(p.lease) == 0:
		return errors.New("lease is missing: give the one that /allow?lease=true returned")
	case !p.given.outcome:
		return errors.New("outcome is missing: use " + outcomeNames)
	}
	return nil
}

func (p *doneParameters) set(name, value []byte) (err error) {
	switch string(name) {
	case "cost":
		p.cost, err = parseWhole(name, value, 0, adaptive.MaxCost)
		return cmp.Or(err, once(&p.given.cost, name))
	case "status":
		p.status, err = parseWhole(name, value, 100, 599)
		return cmp.Or(err, once(&p.given.status, name))
	case "lease":
		p.lease = value
		return once(&p.given.lease, name)
	case "outcome":
		switch outcome := view(value); {
		case strings.EqualFold(outcome, "success"):
			p.outcome = adaptive.Success
		case strings.EqualFold(outcome, "failure"):
			p.outcome = adaptive.Failure
		case strings.EqualFold(outcome, "ignored"):
			p.outcome = adaptive.Ignored
		default:
			return malformed(name, value, outcomeNames)
		}
		return once(&p.given.outcome, name)
	}
	return unknown(name, "lease, outcome, cost or status")
}
