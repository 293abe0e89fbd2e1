package chart

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
)

// Bars is a table with a bar in each cell.
type Bars struct {
	Title, Note string
	Columns     []Column
	Groups      []Group
	// Grades, if any, colour each bar by the first that its value reaches.
	Grades []Grade
	// Empty is shown if there is no row; "No data" by default.
	Empty string
}

// Column is one measure, or one contender, in [Bars].
type Column struct {
	Title string
	Unit  Unit
	Color Color
	// Max fills a cell; by default the column's greatest value does.
	Max       float64
	Highlight bool
}

// Group is a run of rows, with a heading or none.
type Group struct {
	Heading string
	Rows    []Row
}

// Row has a value for each column. One that is absent or NaN leaves its cell empty.
type Row struct {
	Name, Note string
	Values     []float64
	Strong     bool
}

// Grade is a range of values, named in the legend.
type Grade struct {
	Name  string
	From  float64
	Color Color
}

// The measures of bars in a file, in pixels.
const (
	columnWidth = 90
	barWidth    = 78
	barHeight   = 20
	rowHeight   = 26
	groupHeight = 28
	headerY     = 96
)

type bar struct {
	share       float64
	color, text string
}

func (b Bars) rows() []Row {
	var rows []Row
	for _, g := range b.Groups {
		rows = append(rows, g.Rows...)
	}
	return rows
}

func (r Row) value(column int) (float64, bool) {
	if column >= len(r.Values) {
		return 0, false
	}
	return r.Values[column], finite(r.Values[column])
}

func (r Row) class() string {
	if r.Strong {
		return "strong"
	}
	return "plain"
}

func (b Bars) bar(row Row, column int) (bar, bool) {
	value, known := row.value(column)
	if !known {
		return bar{}, false
	}
	c, greatest := b.Columns[column], 0.0
	for _, other := range b.rows() {
		if v, known := other.value(column); known {
			greatest = max(greatest, v)
		}
	}
	if c.Max > 0 {
		greatest = c.Max
	}
	for _, grade := range b.Grades {
		if value >= grade.From {
			c.Color = grade.Color
			break
		}
	}
	return bar{scale{max: cmp.Or(greatest, 1)}.share(value), c.Color.class(), c.Unit.Format(value)}, true
}

// HTML returns the bars as a figure that fills the width that it is given.
func (b Bars) HTML() template.HTML {
	var m markup
	if len(b.rows()) == 0 {
		fmt.Fprintf(&m, `<p class="empty">%s</p>`, escape(cmp.Or(b.Empty, "No data")))
		return m.figure(b.Title, b.Note)
	}
	m.WriteString(`<div class="scroll"><table class="bars"><tr><td></td>`)
	for _, c := range b.Columns {
		fmt.Fprintf(&m, `<th scope="col" class="%s">%s</th>`, Row{Strong: c.Highlight}.class(), escape(c.Title))
	}
	m.WriteString(`</tr>`)
	for _, g := range b.Groups {
		if g.Heading != "" && len(g.Rows) > 0 {
			fmt.Fprintf(&m, `<tr><th class="strong" colspan="%d">%s</th></tr>`, 1+len(b.Columns), escape(g.Heading))
		}
		for _, row := range g.Rows {
			b.tableRow(&m, row)
		}
	}
	m.WriteString(`</table></div><ul class="legend">`)
	for _, grade := range b.Grades {
		fmt.Fprintf(&m, `<li><svg width="12" height="12" aria-hidden="true"><rect class="bar %s" width="12" height="12" rx="3"/></svg>%s</li>`,
			grade.Color.class(), escape(grade.Name))
	}
	m.WriteString(`</ul>`)
	return m.figure(b.Title, b.Note)
}

func (b Bars) tableRow(m *markup, row Row) {
	fmt.Fprintf(m, `<tr class="%s"><th scope="row"><bdi>%s</bdi> <small>%s</small></th>`, row.class(), escape(row.Name), escape(row.Note))
	for i := range b.Columns {
		m.WriteString(`<td>`)
		if cell, known := b.bar(row, i); known {
			fmt.Fprintf(m, `<svg height="%d"><rect class="track %s" width="100%%" height="100%%" rx="3"/>`+
				`<rect class="bar %[2]s" width="%.1f%%" height="100%%" rx="3"/><text x="6" y="15">%s</text></svg>`,
				barHeight, cell.color, 100*cell.share, cell.text)
		}
		m.WriteString(`</td>`)
	}
	m.WriteString(`</tr>`)
}

// sheet is drawn from the top down: y is where the next row goes.
type sheet struct {
	markup
	noteX, barsX, width, y int
}

// SVG returns the bars as a file.
func (b Bars) SVG() string {
	var names, notes float64
	for _, row := range b.rows() {
		names, notes = max(names, textWidth(row.Name)), max(notes, textWidth(row.Note))
	}
	s := sheet{noteX: margin + int(names) + 12, y: headerY + 10}
	s.barsX = s.noteX + int(notes)
	s.width = margin + max(s.columnX(len(b.Columns)), margin+int(max(1.4*textWidth(b.Title), 0.9*textWidth(b.Note))))
	for _, g := range b.Groups {
		s.group(b, g)
	}
	if len(b.rows()) == 0 {
		s.y += rowHeight
		s.text(margin, s.y, "note", cmp.Or(b.Empty, "No data"))
	}
	for i, c := range b.Columns {
		s.text(s.columnX(i)+columnWidth/2, headerY, "middle strong", c.Title)
		if c.Highlight {
			s.rect(s.columnX(i), headerY-20, columnWidth, s.y-headerY+20, "highlight")
		}
	}
	if len(b.Grades) > 0 {
		s.y += 24
	}
	x := margin
	for _, grade := range b.Grades {
		s.rect(x, s.y-10, 12, 12, "bar "+grade.Color.class())
		s.text(x+17, s.y, "note", grade.Name)
		x += int(textWidth(grade.Name)) + 36
	}
	return s.file(b.Title, b.Note, s.width, s.y+margin-6)
}

func (s *sheet) columnX(i int) int { return s.barsX + i*columnWidth }

func (s *sheet) group(b Bars, g Group) {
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
		for i := range b.Columns {
			if cell, known := b.bar(row, i); known {
				x := s.columnX(i) + (columnWidth-barWidth)/2
				s.rect(x, s.y, barWidth, barHeight, "track "+cell.color)
				s.rect(x, s.y, int(math.Round(barWidth*cell.share)), barHeight, "bar "+cell.color)
				s.text(x+barWidth/2, baseline, "middle "+row.class(), cell.text)
			}
		}
		s.y += rowHeight
	}
	s.y += 3
}
