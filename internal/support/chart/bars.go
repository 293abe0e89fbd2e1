package chart

import (
	"cmp"
	"fmt"
	"html/template"
)

const barHeight = 20 // pixels

// Bars is a table with a bar in each cell. A column's greatest value fills its cell.
type Bars struct {
	Title, Note string
	Columns     []Column
	Rows        []Row
	// Empty is shown if there is no row; "No data" by default.
	Empty string
}

// Column is one measure in [Bars].
type Column struct {
	Title string
	Unit  Unit
	Color Color
}

// Row has a value for each column. One that is NaN leaves its cell empty.
type Row struct {
	Name, Note string
	Values     []float64
	Strong     bool
}

func (r Row) class() string {
	if r.Strong {
		return "strong"
	}
	return "plain"
}

// HTML returns the bars as a figure that fills the width that it is given.
func (b Bars) HTML() template.HTML {
	var m markup
	if len(b.Rows) == 0 {
		fmt.Fprintf(&m, `<p class="empty">%s</p>`, escape(cmp.Or(b.Empty, "No data")))
		return m.figure(b.Title, b.Note)
	}
	m.WriteString(`<div class="scroll"><table class="bars"><tr><td></td>`)
	for _, c := range b.Columns {
		fmt.Fprintf(&m, `<th scope="col">%s</th>`, escape(c.Title))
	}
	m.WriteString(`</tr>`)
	for _, row := range b.Rows {
		fmt.Fprintf(&m, `<tr class="%s"><th scope="row"><bdi>%s</bdi> <small>%s</small></th>`, row.class(), escape(row.Name), escape(row.Note))
		for i, c := range b.Columns {
			m.WriteString(`<td>`)
			if value := row.Values[i]; finite(value) {
				fmt.Fprintf(&m, `<svg height="%d"><rect class="track %s" width="100%%" height="100%%" rx="3"/>`+
					`<rect class="bar %[2]s" width="%.1f%%" height="100%%" rx="3"/><text x="6" y="15">%s</text></svg>`,
					barHeight, c.Color.class(), 100*b.scale(i).share(value), c.Unit.Format(value))
			}
			m.WriteString(`</td>`)
		}
		m.WriteString(`</tr>`)
	}
	m.WriteString(`</table></div>`)
	return m.figure(b.Title, b.Note)
}

func (b Bars) scale(column int) scale {
	greatest := 0.0
	for _, row := range b.Rows {
		if value := row.Values[column]; finite(value) {
			greatest = max(greatest, value)
		}
	}
	return scale{max: cmp.Or(greatest, 1)}
}
