package policy

import (
	"net/netip"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// isBlank reports whether r is a space of any width, or none.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || r == '\u200b' || r == '\u2060' || r == '\ufeff'
}

func isDash(r rune) bool { return unicode.Is(unicode.Dash, r) }

// fold drops what differs between on_limit, On-Limit and onLimit. It keeps an
// odd space at the start, which may be meant as indentation that YAML does not see.
func fold(word string) string {
	started := false
	return strings.Map(func(r rune) rune {
		if r == ' ' || r == '_' || started && (isBlank(r) || isDash(r)) {
			return -1
		}
		started = true
		return unicode.ToLower(r)
	}, word)
}

// matchesName reports whether a folded word is the given name from the format.
func matchesName(folded, name string) bool {
	for part := range strings.SplitSeq(name, "_") {
		var ok bool
		if folded, ok = strings.CutPrefix(folded, part); !ok {
			return false
		}
	}
	return folded == ""
}

// normalName trims and composes the name of a rule or a label, so that names
// that look the same are equal.
func normalName(text string) string { return norm.NFC.String(strings.TrimFunc(text, isBlank)) }

// normalText rewrites a number, time or the like with ASCII digits, single spaces and
// hyphens. No valid one is long, so a long text becomes "?", which no parser accepts.
func normalText(text string) string {
	const longest = 200
	if len(text) > longest {
		return "?"
	}
	text = strings.Map(func(r rune) rune {
		if isDash(r) {
			return '-'
		}
		return r
	}, norm.NFKC.String(text))
	return strings.Join(strings.FieldsFunc(text, isBlank), " ")
}

// literal reads text as it is typed, whatever else YAML might take it for.
func (d *decoder) literal(v value) string {
	return scalar(d, v, func(text string) (string, *textError) {
		if v.Style != 0 {
			return text, nil
		}
		text = strings.TrimFunc(text, isBlank)
		for _, mark := range []string{"“", "”", "„", "‘", "’"} {
			if strings.HasPrefix(text, mark) {
				return "", &textError{"is in curly quotes, which YAML takes as part of the text", `use straight quotes (")`}
			}
		}
		return text, nil
	})
}

// word reads text that may not be empty.
func (d *decoder) word(v value) string {
	text := strings.TrimFunc(d.literal(v), isBlank)
	if text == "" && !d.failed[v.Node] {
		d.fail(v.Node, v.name+" is empty", "give it a value")
	}
	return text
}

func parseSwitch(text string) (bool, *textError) {
	switch strings.ToLower(normalText(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, &textError{"is neither true nor false", "write one of the two"}
}

func (d *decoder) network(v value) netip.Prefix {
	return scalar(d, v, func(text string) (netip.Prefix, *textError) {
		text = strings.ReplaceAll(normalText(text), " / ", "/")
		network, err := netip.ParsePrefix(text)
		if address, notBare := netip.ParseAddr(text); notBare == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return network, &textError{"is not an address or a network", "write it as in 10.0.0.7, 10.0.0.0/8 or fd00::/8"}
		}
		return network.Masked(), nil
	})
}
