package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const emptyFix = "write rules: [] if it is meant to have no rules"

// parse returns the root of the file's one document, or reports why not and
// returns nil.
//
// yaml/v3 is used for its memory: goccy/go-yaml takes three to four times as much,
// and yaml/v4 five times on JSON or a long list in braces.
func (d *decoder) parse(data []byte) *yaml.Node {
	if !d.readText(data) {
		return nil
	}
	// The parser's time grows with the square of the number of %TAG lines.
	for _, lineBreak := range []string{"\n", "\r"} {
		if at := strings.Index(lineBreak+string(d.text), lineBreak+"%TAG"); at >= 0 {
			d.add(d.positionAt(at), "a policy has no use for a %TAG directive", "remove it")
			return nil
		}
	}
	switch found, err := documents(bytes.NewReader(d.text)); {
	case err != nil:
		d.explainSyntax()
	case len(found) == 0:
		d.add(position{1, 1}, "the file is empty", emptyFix)
	case len(found) > 1:
		d.add(positionOf(found[1]), "a second document begins here", "remove the --- and join the two")
	default:
		return found[0].Content[0]
	}
	return nil
}

// documents parses up to two documents, and skips the empty ones that a stray --- makes.
func documents(text io.Reader) (found []*yaml.Node, err error) {
	for parser := yaml.NewDecoder(text); len(found) < 2; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if !isNull(document.Content[0]) {
			found = append(found, &document)
		}
	}
	return found, nil
}

// readText sets d.text to data as UTF-8, and reports whether YAML allows all of it.
func (d *decoder) readText(data []byte) bool {
	if len(data) > maxBytes {
		d.add(position{1, 1}, fmt.Sprintf("the file is larger than %d MiB", maxBytes>>20), "shorten it: per, a label or a * can cover many callers at once")
		return false
	}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		d.add(position{1, 1}, "the file cannot be decoded: "+err.Error(), "save it as UTF-8")
		return false
	}
	d.text = text
	for offset := 0; offset < len(text); {
		r, size := utf8.DecodeRune(text[offset:])
		switch {
		case r == 0 || r == utf8.RuneError && size == 1:
			d.add(d.positionAt(offset), fmt.Sprintf("byte 0x%02X is not UTF-8 text", text[offset]), "save the file as UTF-8")
			return false
		// The parser takes U+0085, U+2028 and U+2029 for line breaks, and editors do not.
		case unicode.IsControl(r) && r != '\t' && r != '\n' && r != '\r', r == '\u2028', r == '\u2029', r == '\ufffe', r == '\uffff':
			d.add(d.positionAt(offset), fmt.Sprintf("%U is a control character", r), "remove it")
			return false
		}
		offset += size
	}
	return true
}

func (d *decoder) positionAt(offset int) position {
	before := d.text[:offset]
	breaks := bytes.Count(before, []byte("\n")) + bytes.Count(before, []byte("\r")) - bytes.Count(before, []byte("\r\n"))
	return position{1 + breaks, 1 + utf8.RuneCount(before[bytes.LastIndexAny(before, "\r\n")+1:])}
}

// lineAround returns the bounds of the line that holds offset, with its line break.
func lineAround(text []byte, offset int) (start, end int) {
	start = 1 + bytes.LastIndexAny(text[:offset], "\r\n")
	if length := bytes.IndexAny(text[offset:], "\r\n"); length >= 0 {
		return start, offset + length + 1
	}
	return start, len(text)
}

// syntaxError returns the parser's message about text, or "". The added line
// makes the message name where the broken construct began, even on line 1.
func syntaxError(text []byte) string {
	if _, err := documents(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(text))); err != nil {
		return err.Error()
	}
	return ""
}

// firstBadLine bisects text for the first line by whose end the parser gives this
// message, and returns its offset. The message's own line number will not do: it is
// that of the enclosing block, which may be the whole list of rules.
func firstBadLine(text []byte, message string) int {
	low, high := 0, len(text)
	for low < high {
		if start, end := lineAround(text, (low+high)/2); syntaxError(text[:end]) == message {
			high = start
		} else {
			low = end
		}
	}
	return high
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// explainSyntax restates the parser's error as what the writer probably did.
func (d *decoder) explainSyntax() {
	const openQuote = "end of stream"
	message := syntaxError(d.text)
	start := firstBadLine(d.text, message)
	// A quote that is left open runs on to the next one, and the parser fails only there.
	if earlier := syntaxError(d.text[:start]); strings.Contains(earlier, openQuote) {
		message, start = earlier, firstBadLine(d.text[:start], earlier)
	}
	problem := parserPrefix.ReplaceAllString(message, "")
	says := func(words string) bool { return strings.Contains(problem, words) }
	_, end := lineAround(d.text, start)
	above, _ := lineAround(d.text, len(bytes.TrimRight(d.text[:start], "\r\n")))
	line, lineAbove := string(d.text[start:end]), string(d.text[above:start])
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	at := d.positionAt(end - len(strings.TrimLeft(line, " ")))

	cause, fix := "this is not valid YAML: "+problem, "line the field up with its neighbours, and put a value with punctuation in quotes"
	switch {
	case says("max depth"):
		cause, fix = "lists and mappings are nested too deeply", "check the brackets and the indentation: a policy needs about 10 levels"
	case says("unknown anchor"), says("alphabetic or numeric"):
		cause, fix = "a value that begins with * or & is a YAML alias or anchor, and this one names none", `put a pattern in quotes, as in "*.png"`
	case says(openQuote):
		cause, fix = "a quote on this line is never closed", "add the closing quote"
	case says("escape"), says("hexdecimal"):
		cause, fix = `a \ in double quotes begins an escape`, "use single quotes"
	case strings.Contains(indent, "\t"):
		cause, fix = "the line is indented with a tab", "indent with spaces"
	case lookalikeFix(line) != "":
		fix = lookalikeFix(line)
	case says("mapping values") && lookalikeFix(lineAbove) != "":
		fix = "on the line above, " + lookalikeFix(lineAbove)
	case strings.HasPrefix(line, "```"):
		cause, fix = "this is a Markdown code fence", "remove the lines that begin with ```"
	case says("expected ',' or"), says("node content"):
		cause, fix = "a bracket is left open, or a comma or a value is missing", "add what is missing, or put quotes around a value that holds any of { } [ ] , ? #"
	case says("expected ':'"):
		cause, fix = "this is neither a field nor an item of a list", "write name: value or - item, with the space"
	case says("mapping values"):
		cause, fix = "a colon on this line cannot begin a field", "line it up with its neighbours, check the line above for a missing colon or space, or put a value with a colon in quotes"
	case says("cannot start any token"):
		cause, fix = "a value cannot begin with this character", "put the value in quotes"
	case says("expected key") && strings.ContainsAny(line, "{["):
		fix = "line the field up with its neighbours, and put a value that begins with { or [ in quotes"
	}
	d.add(at, cause, fix)
}

// lookalikeFix returns the fix for a character in text that passes for YAML's
// punctuation, if there is one.
func lookalikeFix(text string) string {
	for _, r := range text {
		switch {
		case r < utf8.RuneSelf:
		case r == '\u00a0':
			return "replace the no-break space (U+00A0) with a plain space"
		case isBlank(r):
			return fmt.Sprintf("replace the invisible %U with a plain space", r)
		case strings.ContainsRune("：，“”‘’", r):
			return fmt.Sprintf("replace %c (%U) with its ASCII form", r, r)
		}
	}
	return ""
}
