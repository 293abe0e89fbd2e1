package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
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
// yaml/v3 is the parser that fits 8 MiB in 200 MB. goccy/go-yaml takes three to
// four times its memory, and yaml/v4 five times on JSON or a long list in braces.
func (d *decoder) parse(data []byte) *yaml.Node {
	if !d.readText(data) || !d.checkWrittenSize() {
		return nil
	}
	var root *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(d.text)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			d.add(position{1, 1}, "the file is empty", emptyFix)
			return nil
		case errors.Is(err, io.EOF):
			return root
		case err != nil:
			d.explainSyntax(parser, err)
			return nil
		case isNull(document.Content[0]): // a stray ---
		case root != nil:
			d.add(positionOf(&document), "a second document begins here", "remove the --- and join the two")
			return nil
		default:
			root = document.Content[0]
		}
	}
}

// readText sets d.text to data as UTF-8, and reports whether YAML allows all of it.
func (d *decoder) readText(data []byte) bool {
	if len(data) > MaxBytes {
		d.add(position{1, 1}, fmt.Sprintf("the file is larger than %d MiB", MaxBytes>>20), "shorten it: per, a label or a * can cover many callers at once")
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

// line returns the text of a line, by its number.
func (d *decoder) line(number int) string {
	for rest := d.text; number > 0 && len(rest) > 0; number-- {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			end = len(rest)
		}
		if number == 1 {
			return string(rest[:end])
		}
		rest = bytes.TrimPrefix(bytes.TrimPrefix(rest[end:], []byte("\r")), []byte("\n"))
	}
	return ""
}

// parserMark reads a position that yaml/v3 keeps but does not export. Its
// messages have no column, and often the line on which the enclosing block began.
func parserMark(parser *yaml.Decoder, path ...string) position {
	number := func(name string) int {
		v := reflect.ValueOf(parser)
		for _, field := range append(path, name) {
			if v = reflect.Indirect(v); v.Kind() == reflect.Struct {
				v = v.FieldByName(field)
			}
		}
		if !v.CanInt() {
			return 1
		}
		return 1 + int(v.Int())
	}
	return position{number("line"), number("column")}
}

var parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// explainSyntax restates the parser's error as what the writer probably did.
func (d *decoder) explainSyntax(parser *yaml.Decoder, err error) {
	problem := parserPrefix.ReplaceAllString(err.Error(), "")
	says := func(words string) bool { return strings.Contains(problem, words) }
	at := parserMark(parser, "parser", "parser", "problem_mark")
	opened := parserMark(parser, "parser", "parser", "context_mark")
	if says("unknown anchor") {
		at = parserMark(parser, "parser", "event", "start_mark")
	} else if says("alphabetic or numeric") || says("expected ':'") || says("end of stream") {
		at = opened
	}
	// The parser puts the end of a file on a line of its own.
	if end := d.positionAt(len(d.text)); at.compare(end) > 0 {
		at = end
	}
	line := d.line(at.line)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]

	cause, fix := "this is not valid YAML: "+problem, "line the field up with its neighbours, and put a value with punctuation in quotes"
	switch {
	case says("max depth"):
		cause, fix = tooDeep, tooDeepFix
	case says("unknown anchor"), says("alphabetic or numeric"):
		cause, fix = "a value that begins with * or & is a YAML alias or anchor, and this one names none", `put a pattern in quotes, as in "*.png"`
	case says("end of stream"):
		cause, fix = "this quote is never closed", "add the closing quote"
	case says("escape"), says("hexdecimal"):
		cause, fix = `a \ in double quotes begins an escape`, "use single quotes"
	case strings.Contains(indent, "\t"):
		at.column = 1 + strings.IndexByte(indent, '\t')
		cause, fix = "the line is indented with a tab", "indent with spaces"
	case lookalike(line) != "":
		fix = lookalike(line)
	case says("mapping values") && lookalike(d.line(at.line-1)) != "":
		fix = "on the line above, " + lookalike(d.line(at.line-1))
	case strings.HasPrefix(line, "```"):
		cause, fix = "this is a Markdown code fence", "remove the lines that begin with ```"
	case says("expected ',' or"):
		cause = fmt.Sprintf("the bracket at %d:%d needs a comma or its closing bracket here", opened.line, opened.column)
		fix = "add it, or put quotes around a value that holds any of { } [ ] , ? #"
	case says("expected ':'"):
		cause, fix = "this is neither a field nor an item of a list", "write name: value or - item, with the space"
	case says("mapping values"):
		cause, fix = "a field cannot begin here", "line it up with its neighbours, check the line above for a missing colon or space, or put a value with a colon in quotes"
	case says("cannot start any token"):
		cause, fix = "a value cannot begin with this character", "put the value in quotes"
	case says("expected key") && strings.ContainsAny(line, "{["):
		fix = "line the field up with its neighbours, and put a value that begins with { or [ in quotes"
	}
	d.add(at, cause, fix)
}

// lookalike returns the fix for a character in text that passes for YAML's
// punctuation, if there is one.
func lookalike(text string) string {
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
