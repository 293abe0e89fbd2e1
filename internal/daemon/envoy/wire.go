package envoy

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/adaptived/adaptived/adaptive"
)

// maxEntries leaves one of a descriptor's labels for the domain.
const maxEntries = adaptive.MaxLabels - 1

// The numbers of the fields of RateLimitRequest, RateLimitDescriptor, its Entry
// and UInt64Value.
const (
	requestDomain, requestDescriptor, requestHits                        = 1, 2, 3
	descriptorEntry, descriptorLimit, descriptorHits, descriptorNegative = 1, 2, 3, 4
	entryKey, entryValue                                                 = 1, 2
	wrappedValue                                                         = 1
)

var (
	errUnreadable         = errors.New("the message is not a RateLimitRequest")
	errTooManyDescriptors = fmt.Errorf("the call has more than %d descriptors; remove some from Envoy's rate_limits", adaptive.MaxParts)
	errTooManyEntries     = fmt.Errorf("a descriptor has more than %d entries; remove some of its actions from Envoy's rate_limits", maxEntries)
	errLimitOverride      = errors.New("a descriptor has a limit override, which is not supported; " +
		"remove limit from Envoy's rate_limits, send the value as an entry, and match it in a rule's overrides")
)

// message is a RateLimitRequest. The generated type will not do: it rejects a
// string that is not UTF-8, and Envoy passes on whatever bytes a header holds.
type message struct {
	domain      string
	hits        uint32
	descriptors []descriptor
	// sent counts the descriptors, whether or not they were read.
	sent int
	// labels has each descriptor's in turn.
	labels []adaptive.Label
}

type descriptor struct {
	// labels begins with one that is kept for the domain. The entries follow.
	labels            []adaptive.Label
	hits              uint64
	hasHits, negative bool
}

// field is one field of a message. Its text is cut from one copy of the whole.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
	text   string
}

func (f *field) isNumber(n protowire.Number) bool {
	return f.tag == protowire.EncodeTag(n, protowire.VarintType)
}

func (f *field) isBytes(n protowire.Number) bool {
	return f.tag == protowire.EncodeTag(n, protowire.BytesType)
}

// each visits the fields of the message that f holds.
func (f field) each(visit func(field) error) error {
	for at := 0; at < len(f.bytes); {
		number, kind, size := protowire.ConsumeTag(f.bytes[at:])
		if size < 0 {
			return errUnreadable
		}
		at += size
		inner := field{tag: protowire.EncodeTag(number, kind)}
		switch kind {
		case protowire.VarintType:
			inner.number, size = protowire.ConsumeVarint(f.bytes[at:])
		case protowire.BytesType:
			inner.bytes, size = protowire.ConsumeBytes(f.bytes[at:])
		default:
			size = protowire.ConsumeFieldValue(number, kind, f.bytes[at:])
		}
		if size < 0 {
			return errUnreadable
		}
		at += size
		inner.text = f.text[at-len(inner.bytes) : at]
		if err := visit(inner); err != nil {
			return err
		}
	}
	return nil
}

// read fills an empty message. After an error it only counts the descriptors.
func (m *message) read(wire []byte) (descriptorErr error) {
	err := field{bytes: wire, text: string(wire)}.each(func(f field) error {
		switch {
		case f.isBytes(requestDomain):
			m.domain = f.text
		case f.isNumber(requestHits):
			m.hits = uint32(f.number)
		case f.isBytes(requestDescriptor):
			if m.sent++; descriptorErr == nil {
				descriptorErr = m.readDescriptor(f)
			}
		}
		return nil
	})
	return cmp.Or(err, descriptorErr)
}

func (m *message) readDescriptor(encoded field) error {
	if len(m.descriptors) == adaptive.MaxParts {
		return errTooManyDescriptors
	}
	var d descriptor
	start := len(m.labels)
	m.labels = append(m.labels, adaptive.Label{})
	err := encoded.each(func(f field) error {
		switch {
		case f.isBytes(descriptorEntry) && len(m.labels)-start > maxEntries:
			return errTooManyEntries
		case f.isBytes(descriptorEntry):
			return m.readEntry(f)
		case f.isBytes(descriptorLimit):
			return errLimitOverride
		case f.isNumber(descriptorNegative):
			d.negative = f.number != 0
		case f.isBytes(descriptorHits):
			d.hasHits = true
			return f.each(func(f field) error {
				if f.isNumber(wrappedValue) {
					d.hits = f.number
				}
				return nil
			})
		}
		return nil
	})
	d.labels = m.labels[start:]
	m.descriptors = append(m.descriptors, d)
	return err
}

// readEntry leaves out an entry with no key, which no rule could name.
func (m *message) readEntry(encoded field) error {
	var label adaptive.Label
	err := encoded.each(func(f field) error {
		switch {
		case f.isBytes(entryKey):
			label.Name = f.text
		case f.isBytes(entryValue):
			label.Value = f.text
		}
		return nil
	})
	if label.Name != "" {
		m.labels = append(m.labels, label)
	}
	return err
}
