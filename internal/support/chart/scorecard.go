package chart

import (
	"fmt"
	"math"
)

// Scorecard is a table of scores out of 100, with a bar in each cell.
type Scorecard struct {
	Title, Note string
	Columns     []string
	// Highlight names the column that gets a frame.
	Highlight string
	Groups    []Group
	// Grades colour each bar by the first that its score reaches.
	Grades []Grade
	// Footnotes go under the legend, one to a line.
	Footnotes []string
}

// Group is a run of rows, with a heading or none.
type Group struct {
	Heading string
	Rows    []Row
}

// Grade is a range of scores, named in the legend.
type Grade struct {
	Name  string
	From  float64
	Color Color
}

// The measures of a scorecard, in pixels.
const (
	margin         = 24
	titleY         = 38
	noteY          = 58
	headerY        = 96
	columnWidth    = 90
	barWidth       = 78
	rowHeight      = 26
	groupHeight    = 28
	footnoteHeight = 20
)

// sheet is drawn from the top down: y is where the next row goes.
type sheet struct {
	markup
	noteX, barsX, width, y int
}

// SVG returns a file that stands alone. It paints its own background, so it stays
// readable on a page whose theme is not the browser's.
func (c Scorecard) SVG() string {
	var names, notes float64
	for _, g := range c.Groups {
		for _, row := range g.Rows {
			// Names are set larger than notes.
			names, notes = max(names, 1.1*textWidth(row.Name)), max(notes, textWidth(row.Note))
		}
	}
	s := sheet{noteX: margin + int(names) + 12, y: headerY + 10}
	s.barsX = s.noteX + int(notes)
	s.width = margin + max(s.columnX(len(c.Columns)), margin+int(max(1.4*textWidth(c.Title), 0.9*textWidth(c.Note))))
	for _, footnote := range c.Footnotes {
		s.width = max(s.width, 2*margin+int(0.9*textWidth(footnote)))
	}
	s.text(margin, titleY, "title", c.Title)
	s.text(margin, noteY, "note", c.Note)
	for _, g := range c.Groups {
		s.group(c, g)
	}
	for i, title := range c.Columns {
		s.text(s.columnX(i)+columnWidth/2, headerY, "middle strong", title)
		if title == c.Highlight {
			s.rect(s.columnX(i), headerY-20, columnWidth, s.y-headerY+20, "highlight")
		}
	}
	s.y += 24
	x := margin
	for _, grade := range c.Grades {
		s.rect(x, s.y-10, 12, 12, "bar "+grade.Color.class())
		s.text(x+17, s.y, "note", grade.Name)
		x += int(textWidth(grade.Name)) + 36
	}
	for _, footnote := range c.Footnotes {
		s.y += footnoteHeight
		s.text(margin, s.y, "note", footnote)
	}
	height := s.y + margin - 6
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
<style>
%s</style>
<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>
%s</svg>
`, s.width, height, escape(c.Title), chartStyle, s.width-1, height-1, s.String())
}

func (c Scorecard) color(score float64) Color {
	for _, grade := range c.Grades {
		if score >= grade.From {
			return grade.Color
		}
	}
	return Blue
}

func (s *sheet) columnX(i int) int { return s.barsX + i*columnWidth }

func (s *sheet) group(c Scorecard, g Group) {
	if len(g.Rows) == 0 {
		return
	}
	fmt.Fprintf(s, `<path class="rule" d="M%d %d.5H%d"/>`+"\n", margin, s.y, s.width-margin)
	if g.Heading == "" {
		s.y += 10
	} else {
		s.text(margin, s.y+19, "strong", g.Heading)
		s.y += groupHeight
	}
	for _, row := range g.Rows {
		baseline := s.y + 15
		s.text(margin, baseline, row.class(), row.Name)
		s.text(s.noteX, baseline, "note", row.Note)
		for i, score := range row.Values {
			if finite(score) {
				x, color := s.columnX(i)+(columnWidth-barWidth)/2, c.color(score).class()
				s.rect(x, s.y, barWidth, barHeight, "track "+color)
				s.rect(x, s.y, int(math.Round(barWidth*scale{max: 100}.share(score))), barHeight, "bar "+color)
				s.text(x+barWidth/2, baseline, "middle "+row.class(), Number.Format(score))
			}
		}
		s.y += rowHeight
	}
	s.y += 3
}

func (s *sheet) text(x, y int, class, text string) {
	if text != "" {
		fmt.Fprintf(s, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, escape(text))
	}
}

func (s *sheet) rect(x, y, width, height int, class string) {
	fmt.Fprintf(s, `<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="3"/>`+"\n", class, x, y, width, height)
}
