package policy

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/quota/keylist"
	"github.com/adaptived/adaptived/internal/support/callerkey"
)

const (
	maxKeysBytes = 512 << 20
	maxKeys      = 10_000_000
	// headerWithin is how far into a file its header may be, below a title or notes.
	headerWithin = 64 << 10
)

// keysReader turns a CSV file into Keys.
type keysReader struct {
	report
	rows *csv.Reader
	// header has the columns' names. keyColumn is a position in it.
	header       []string
	keyColumn    int
	labelColumns []labelColumn
	// linesAbove is the number of lines before the header.
	linesAbove int
}

type labelColumn struct {
	position int
	respell  func(string) string
}

func caseless(text string) string { return strings.ToLower(norm.NFKC.String(text)) }

// parseKeys reads a keys file. Its error is a [Mistakes]. A label's name or value
// takes the policy's spelling if it differs from that only in letter case.
func parseKeys(file string, data []byte, used usedLabels) (*adaptive.Keys, error) {
	r := keysReader{report: report{file: file}}
	text, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	switch lines := bytes.Count(text, []byte("\n")); {
	case len(data) > maxKeysBytes || lines > maxKeys+1:
		r.add(position{1, 1}, fmt.Sprintf("the file has more than %d MiB or %d rows", maxKeysBytes>>20, maxKeys), "remove the columns and keys that no rule needs")
	case err != nil || !r.findHeader(text):
		r.add(position{1, 1}, "no line names a column key or key_sha256", "begin with a header such as key,plan, and save the file as CSV in UTF-8")
	default:
		keys := keylist.New(r.labelNames(used), fold(r.header[r.keyColumn]) != "key", lines)
		if r.readRows(keys); len(r.mistakes) == 0 {
			return keys, nil
		}
	}
	return nil, r.err()
}

func isKeyColumn(name string) bool {
	name = fold(normalName(name))
	return name == "key" || name == "keysha256"
}

// findHeader takes the first line with a key column for the header, and its separator for the file's.
func (r *keysReader) findHeader(text []byte) bool {
	start := 0
	for line := range bytes.Lines(text[:min(len(text), headerWithin)]) {
		for _, separator := range ",;\t|" {
			if header, _ := newRows(line, separator).Read(); slices.ContainsFunc(header, isKeyColumn) {
				r.rows = newRows(text[start:], separator)
				header, _ = r.rows.Read() // it has just been read
				r.header, r.keyColumn = slices.Clone(header), slices.IndexFunc(header, isKeyColumn)
				r.header[r.keyColumn] = normalName(r.header[r.keyColumn])
				return true
			}
		}
		start, r.linesAbove = start+len(line), r.linesAbove+1
	}
	return false
}

func newRows(text []byte, separator rune) *csv.Reader {
	rows := csv.NewReader(bytes.NewReader(text))
	// Trimming would swallow the tab after an empty cell.
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord, rows.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return rows
}

func (r *keysReader) failAt(column int, cause, fix string) {
	line, offset := r.rows.FieldPos(column)
	r.add(position{r.linesAbove + line, offset}, cause, fix)
}

// labelNames also finds labelColumns. A column with no name, such as a table's row numbers, is left out.
func (r *keysReader) labelNames(used usedLabels) (names []string) {
	respell := respeller(slices.Sorted(maps.Keys(used)), fold)
	for i, name := range r.header {
		switch name = respell(normalName(name)); {
		case i == r.keyColumn || name == "":
		case isKeyColumn(name):
			r.failAt(i, "there are two columns of keys", "keep key or key_sha256")
		case slices.Contains(names, name):
			r.failAt(i, "there are two columns "+quote(name), "keep one")
		case len(names) == adaptive.MaxLabels:
			r.failAt(i, fmt.Sprintf("there are more than %d labels", adaptive.MaxLabels), "remove the columns that no rule needs")
			return names
		default:
			names, r.labelColumns = append(names, name), append(r.labelColumns, labelColumn{i, respeller(used[name], caseless)})
		}
	}
	return names
}

func (r *keysReader) readRows(keys *adaptive.Keys) {
	values := make([]string, len(r.labelColumns))
	for !r.full() {
		row, err := r.rows.Read()
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			r.add(position{r.linesAbove + broken.StartLine, broken.Column}, "a quote is out of place or never closed", `put the whole cell in quotes, and write a quote inside it as ""`)
			return
		} else if err == io.EOF {
			return
		}
		if row = r.cleanRow(row); row == nil {
			continue
		}
		for i, column := range r.labelColumns {
			if values[i] = ""; column.position < len(row) {
				values[i] = column.respell(row[column.position])
			}
		}
		key := row[r.keyColumn]
		f := checkKey(key)
		if f == nil {
			if err := keys.Add(key, values...); err != nil {
				f = &textError{cause: err.Error()}
			}
		}
		if f != nil {
			r.failAt(r.keyColumn, "the key "+quoteSecret(key)+" "+f.cause, f.fix)
		}
	}
}

// cleanRow trims the cells. It returns nil for a row that is empty or has a mistake.
func (r *keysReader) cleanRow(row []string) []string {
	last := -1
	for i, cell := range row {
		if !utf8.ValidString(cell) {
			r.failAt(i, "the cell is not UTF-8 text", "save the file as CSV in UTF-8")
			return nil
		}
		if row[i] = normalName(cell); row[i] != "" {
			last = i
		}
	}
	switch {
	case last < 0:
	case last >= len(r.header):
		r.failAt(last, "the row has more cells than the header", "put a cell that holds the separator in quotes")
	case last < r.keyColumn || row[r.keyColumn] == "":
		r.failAt(min(last, r.keyColumn), "the row has no key", "give it one, or remove it")
	case len(row) == 1 && len(r.labelColumns) > 0 && strings.ContainsAny(row[0], ",;\t| `"):
		r.failAt(0, "the row is not parted into cells as the header is", "use the header's separator, or remove the row if it is a note")
	default:
		return row
	}
	return nil
}

// rounded is what a spreadsheet makes of a long key of digits.
var rounded = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)

func checkKey(key string) *textError {
	switch {
	case len(key) > adaptive.MaxKeyBytes:
		return &textError{fmt.Sprintf("is %d bytes long", len(key)), fmt.Sprint("use at most ", adaptive.MaxKeyBytes)}
	case strings.ContainsFunc(key, unicode.IsControl):
		return &textError{"has a control character", "remove it"}
	case callerkey.HasUsualScheme(key):
		return &textError{"begins with a scheme", "write the token alone"}
	case strings.Contains(key, "E+") && rounded.MatchString(key):
		return &textError{"is a number that a spreadsheet has rounded", "format the column as text, and enter the key again"}
	}
	return nil
}

// quoteSecret shows enough of a key to search for. The message may reach a log.
func quoteSecret(key string) string {
	const shown = 12
	if len(key) > shown {
		return fmt.Sprintf("%.*q...", shown, key)
	}
	return quote(key)
}
