package envoy

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/identify"
)

// call is one message as the limiter sees it. Calls are reused.
type call struct {
	message
	parts []adaptive.Part
	// whole has the first key, address, method, resource and priority that any descriptor gives.
	whole adaptive.Request
}

// empty keeps the slices, but nothing that would keep a large message alive.
func (c *call) empty() {
	clear(c.descriptors)
	clear(c.labels)
	clear(c.parts)
	*c = call{message: message{descriptors: c.descriptors[:0], labels: c.labels[:0]}, parts: c.parts[:0]}
}

// describe gives each descriptor a valid part. A call with no descriptors still has the domain's rules to meet.
func (c *call) describe() {
	domain := adaptive.Label{Name: "domain", Value: identify.LabelValue(c.domain)}
	descriptors := c.descriptors
	if len(descriptors) == 0 {
		descriptors = []descriptor{{labels: []adaptive.Label{domain}}}
	}
	for _, d := range descriptors {
		d.labels[0] = domain
		part := adaptive.Part{Request: requestOf(d.labels), Refund: d.negative, Limit: d.limit}
		if c.addToWhole(&part.Request); d.hasHits {
			// Nothing marks the call that apply_on_stream_done makes, but its descriptors have hits of their own.
			part.Free, part.Spent, part.Request.Cost = d.hits == 0, true, int(min(d.hits, adaptive.MaxCost))
		} else {
			part.Request.Cost = int(min(c.hits, adaptive.MaxCost))
		}
		c.parts = append(c.parts, part)
	}
	for i := range c.parts {
		c.parts[i].Request.Preflight = c.whole.Preflight
	}
}

// results returns a part for each descriptor that was sent.
func (c *call) results() []adaptive.Part { return c.parts[:c.sent] }

// isExemptProbe takes a call for a GET unless an entry gives its method.
func (c *call) isExemptProbe(l *adaptive.Limiter) bool {
	path := c.whole.Resource
	isProbe := identify.IsGRPCProbe(path) || identify.IsProbe(cmp.Or(c.entry("method"), "GET"), path, "")
	return isProbe && len(c.whole.Aliases) == 0 && l.ExemptsProbe(path, identify.AddressKey(c.entry("remote_address")))
}

// entry returns the first value that any descriptor gives for name.
func (c *call) entry(name string) string {
	for _, d := range c.descriptors {
		for _, label := range d.labels {
			if label.Name == name {
				return label.Value
			}
		}
	}
	return ""
}

func (c *call) addToWhole(r *adaptive.Request) {
	c.whole.Key, c.whole.Priority = cmp.Or(c.whole.Key, r.Key), cmp.Or(c.whole.Priority, r.Priority)
	c.whole.Method, c.whole.Preflight = cmp.Or(c.whole.Method, r.Method), c.whole.Preflight || r.Preflight
	if !c.whole.Address.IsValid() {
		c.whole.Address = r.Address
	}
	if c.whole.Resource == "" {
		c.whole.Resource, c.whole.Aliases = r.Resource, r.Aliases
	}
}

// requestOf makes the labels fit, and reads the other fields from those that
// are named for them. As in a rule, the first label of a name counts.
func requestOf(labels []adaptive.Label) adaptive.Request {
	var key, address, resource, priority, method, preflight string
	for i := len(labels) - 1; i > 0; i-- {
		switch label := labels[i]; label.Name {
		case "key":
			key = label.Value
		case "remote_address":
			address = label.Value
		case "resource":
			resource = label.Value
		case "method":
			method = label.Value
		case "preflight":
			preflight = label.Value
		case "priority":
			priority = label.Value
		}
		labels[i] = adaptive.Label{Name: identify.LabelValue(labels[i].Name), Value: identify.LabelValue(labels[i].Value)}
	}
	r := adaptive.Request{Labels: labels, Priority: identify.Priority(priority), Method: method, Address: identify.Address(address)}
	r.Preflight = method == http.MethodOptions && preflight != ""
	if key != "" {
		r.Key = identify.HeaderKey(key)
	} else if address != "" {
		r.Key = identify.AddressKey(address)
	}
	r.Resource, r.Aliases = resourceOf(resource)
	return r
}

// resourceOf reads a path as the other interfaces do, since Envoy's :path is as
// the client spelled it, query and all. Any other name stays as it is.
func resourceOf(value string) (resource string, aliases []string) {
	if !strings.HasPrefix(value, "/") {
		return identify.CutResource(value), nil
	}
	sent, _, _ := strings.Cut(value, "?")
	decoded := identify.Unescape(sent)
	resource = identify.Resource(decoded)
	return resource, identify.AppendAliases(nil, resource, decoded, sent)
}
