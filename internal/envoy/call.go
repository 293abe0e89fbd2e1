package envoy

import (
	"encoding/hex"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/identify"
)

// call is one message as the limiter sees it. Calls are reused.
type call struct {
	message
	parts []adaptive.Part
	// whole has the first key, resource and priority that any descriptor gives.
	whole adaptive.Request
	// refunds says that a descriptor has is_negative_hits.
	refunds bool
}

// empty keeps the slices, but nothing that would keep a large message alive.
func (c *call) empty() {
	clear(c.descriptors)
	clear(c.labels)
	clear(c.parts)
	*c = call{message: message{descriptors: c.descriptors[:0], labels: c.labels[:0]}, parts: c.parts[:0]}
}

// describe gives each descriptor a valid part. A call with none still has the
// domain's rules to meet.
func (c *call) describe() {
	domain := adaptive.Label{Name: "domain", Value: identify.LabelValue(c.domain)}
	descriptors := c.descriptors
	if len(descriptors) == 0 {
		descriptors = []descriptor{{labels: []adaptive.Label{domain}}}
	}
	for _, d := range descriptors {
		d.labels[0] = domain
		part := adaptive.Part{Request: requestOf(d.labels)}
		switch {
		case d.negative:
			part.Free, c.refunds = true, true
		case d.hasHits:
			part.Free, part.Request.Cost = d.hits == 0, int(min(d.hits, adaptive.MaxCost))
		default:
			part.Request.Cost = int(min(c.hits, adaptive.MaxCost))
		}
		c.parts = append(c.parts, part)
		c.addToWhole(&part.Request)
	}
}

func (c *call) addToWhole(r *adaptive.Request) {
	if c.whole.Key == "" {
		c.whole.Key = r.Key
	}
	if c.whole.Resource == "" {
		c.whole.Resource, c.whole.Aliases = r.Resource, r.Aliases
	}
	if c.whole.Priority == adaptive.Normal {
		c.whole.Priority = r.Priority
	}
}

// requestOf makes the labels fit, and reads the other fields from those that
// are named for them. As in a rule, the first label of a name counts.
func requestOf(labels []adaptive.Label) adaptive.Request {
	var key, address, resource, priority string
	for i := len(labels) - 1; i > 0; i-- {
		switch label := labels[i]; label.Name {
		case "key":
			key = label.Value
		case "remote_address":
			address = label.Value
		case "resource":
			resource = label.Value
		case "priority":
			priority = label.Value
		}
		labels[i] = adaptive.Label{Name: identify.LabelValue(labels[i].Name), Value: identify.LabelValue(labels[i].Value)}
	}
	r := adaptive.Request{Labels: labels}
	if key != "" {
		r.Key = identify.HeaderKey(key)
	} else if address != "" {
		r.Key = identify.AddressKey(address)
	}
	if priority != "" {
		r.Priority = identify.Priority(priority)
	}
	r.Resource, r.Aliases = resourceOf(resource)
	return r
}

// resourceOf reads a path as the other interfaces do, since Envoy's :path is as
// the client spelled it, query and all. Any other name stays as it is.
func resourceOf(value string) (resource string, aliases []string) {
	if !strings.HasPrefix(value, "/") {
		return value[:min(len(value), adaptive.MaxResourceBytes)], nil
	}
	sent, _, _ := strings.Cut(value, "?")
	decoded := unescape(sent)
	resource = identify.Resource(decoded)
	return resource, identify.AppendAliases(nil, resource, decoded, sent)
}

// unescape leaves a broken escape as it is and decodes the others, as a lenient
// service does. url.PathUnescape would decode none.
func unescape(path string) string {
	if !strings.Contains(path, "%") {
		return path
	}
	decoded := make([]byte, 0, len(path))
	for at := 0; at < len(path); at++ {
		value := [1]byte{path[at]}
		if path[at] == '%' && at+2 < len(path) {
			size, _ := hex.Decode(value[:], []byte(path[at+1:at+3]))
			at += 2 * size
		}
		decoded = append(decoded, value[0])
	}
	return string(decoded)
}
