package envoy

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/adaptived/adaptived/adaptive"
)

// maxEntries leaves one of a descriptor's labels for the domain.
const maxEntries = adaptive.MaxLabels - 1

// The numbers of the fields of RateLimitRequest, RateLimitDescriptor, its Entry
// and RateLimitOverride, and of a wrapped number.
const (
	requestDomain, requestDescriptor, requestHits                        = 1, 2, 3
	descriptorEntry, descriptorLimit, descriptorHits, descriptorNegative = 1, 2, 3, 4
	entryKey, entryValue                                                 = 1, 2
	limitCount, limitUnit, limitMultiplier                               = 1, 2, 3
	wrappedValue                                                         = 1
)

var (
	errUnreadable         = errors.New("the message is not a RateLimitRequest")
	errTooManyDescriptors = fmt.Errorf("the call has more than %d descriptors; remove some from Envoy's rate_limits", adaptive.MaxParts)
	errTooManyEntries     = fmt.Errorf("a descriptor has more than %d entries; remove some of its actions from Envoy's rate_limits", maxEntries)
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
	// limit is zero unless the descriptor overrides it.
	limit adaptive.Limit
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

func (f field) readWrapped(number *uint64) error {
	return f.each(func(f field) error {
		if f.isNumber(wrappedValue) {
			*number = f.number
		}
		return nil
	})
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
			return d.readLimit(f)
		case f.isNumber(descriptorNegative):
			d.negative = f.number != 0
		case f.isBytes(descriptorHits):
			d.hasHits = true
			return f.readWrapped(&d.hits)
		}
		return nil
	})
	d.labels = m.labels[start:]
	m.descriptors = append(m.descriptors, d)
	return err
}

// readLimit leaves out an override whose unit is unknown, as Envoy does one that is invalid.
func (d *descriptor) readLimit(encoded field) error {
	var count, unit, multiplier uint64
	err := encoded.each(func(f field) error {
		switch {
		case f.isNumber(limitCount):
			count = f.number
		case f.isNumber(limitUnit):
			unit = f.number
		case f.isBytes(limitMultiplier):
			return f.readWrapped(&multiplier)
		}
		return nil
	})
	// A longer period than a rule may have is cut to that.
	const mostMonths = 120
	perUnit, units := float64(uint32(count)), int64(max(uint32(multiplier), 1))
	periods := map[envoytype.RateLimitUnit]time.Duration{
		envoytype.RateLimitUnit_SECOND: time.Second, envoytype.RateLimitUnit_MINUTE: time.Minute,
		envoytype.RateLimitUnit_HOUR: time.Hour, envoytype.RateLimitUnit_DAY: 24 * time.Hour,
	}
	switch unit := envoytype.RateLimitUnit(unit); {
	case periods[unit] > 0:
		d.limit = adaptive.Per(perUnit, periods[unit]*min(time.Duration(units), adaptive.MaxPeriod/periods[unit]))
	case unit == envoytype.RateLimitUnit_MONTH:
		d.limit = adaptive.PerMonths(perUnit, int(min(units, mostMonths)))
	case unit == envoytype.RateLimitUnit_YEAR:
		d.limit = adaptive.PerMonths(perUnit, int(min(12*units, mostMonths)))
	}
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
