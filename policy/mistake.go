package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/adaptived/adaptived/internal/support/spelling"
)

// maxMistakes keeps the report on a file that is no policy at all readable.
const maxMistakes = 99

// Mistake is one thing wrong in a file.
type Mistake struct {
	File string
	// Line and Column count from 1, and Column counts characters.
	Line, Column int
	Cause, Fix   string
}

// Error returns "FILE:LINE:COLUMN: cause; fix".
func (m Mistake) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d:%d: %s; %s", m.File, m.Line, m.Column, m.Cause, m.Fix), "; ")
}

// Mistakes are those of one file, in its order. A hundredth is the last, and
// only says that there are more.
type Mistakes []Mistake

// Error gives a line to each.
func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = m.Error()
	}
	return strings.Join(lines, "\n")
}

// position is a line and a column.
type position struct{ line, column int }

func (p position) compare(q position) int {
	return cmp.Or(cmp.Compare(p.line, q.line), cmp.Compare(p.column, q.column))
}

// report collects the mistakes of a file.
type report struct {
	file     string
	mistakes Mistakes
	// repeats counts mistakes met again, as one under an anchor is by each alias.
	repeats int
}

// full reports whether it is time to stop looking.
func (r *report) full() bool {
	return len(r.mistakes) > maxMistakes || r.repeats > 100*maxMistakes
}

func (r *report) add(at position, cause, fix string) {
	m := Mistake{r.file, at.line, at.column, cause, fix}
	if slices.Contains(r.mistakes, m) {
		r.repeats++
	} else if !r.full() {
		r.mistakes = append(r.mistakes, m)
	}
}

func (r *report) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(r.mistakes, func(a, b Mistake) int {
		return position{a.Line, a.Column}.compare(position{b.Line, b.Column})
	})
	if len(r.mistakes) > maxMistakes {
		last := &r.mistakes[maxMistakes]
		last.Cause, last.Fix = "there are more mistakes", "correct those above and check again"
	}
	return r.mistakes
}

// textError says what is wrong with a value's text, without a position. Its cause
// completes a sentence that begins with the field and the text: `limit "5/M"`.
type textError struct{ cause, fix string }

// quote makes the user's text short, and safe for a log or a terminal.
func quote(text string) string {
	const longest = 60
	if utf8.RuneCountInString(text) > longest {
		return fmt.Sprintf("%.*q...", longest, text)
	}
	return strconv.Quote(text)
}

// suggest returns the fix for a word that is none of names.
func suggest(word string, names []string) string {
	if i := nearest(word, names); i >= 0 {
		return "did you mean " + names[i] + "?"
	}
	return "use one of " + strings.Join(names, ", ")
}

func nearest(word string, names []string) int { return spelling.Nearest(word, names, fold) }
