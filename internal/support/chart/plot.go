package chart

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
)

// Plot is a chart of lines over time, or over any other number.
type Plot struct {
	Title, Note string
	X           Axis
	// Y is the unit of the vertical axis, which fits the data from 0 to a round number.
	Y Unit
	// Series are drawn in order, the last on top.
	Series []Series
	Levels []Level
	Marks  []Mark
	// Height is that of the area inside the axes, in pixels; 180 by default.
	Height int
	// Empty is shown if no series has a point; "No data" by default.
	Empty string
}

// Series is one line. One without a name is left out of the legend.
type Series struct {
	Name string
	// Value follows the name in the legend.
	Value string
	Color Color
	// Points are in order of X. One that is not finite, such as a NaN, leaves a gap.
	// One outside the range of X is drawn at its edge.
	Points []Point
	// Dashed is for a limit, Filled shades the area below, and Dots shows each point.
	Dashed, Filled, Dots bool
	// Wide keeps a line in sight where a later one runs on top of it.
	Wide bool
}

// Point is a position on a [Plot].
type Point struct{ X, Y float64 }

func (p Point) known() bool { return finite(p.X) && finite(p.Y) }

// Level is a dashed reference line across a [Plot], named in the legend.
type Level struct {
	Name  string
	Y     float64
	Color Color
}

// Mark is an upright line at an event. Where labels would collide, the later
// mark keeps its own, and the earlier one's is shown on hovering.
type Mark struct {
	Label string
	X     float64
}

// The measures of a plot, in pixels.
const (
	narrowest   = 260 // the area's width on a phone
	lineHeight  = 16
	swatchWidth = 18
	// The lines are drawn on a grid of this width, which is stretched to fit.
	gridWidth = 1000
)

// HTML returns the plot as a figure that fills the width that it is given.
func (p Plot) HTML() template.HTML {
	var m markup
	m.WriteString(`<ul class="legend">`)
	for _, s := range p.legend() {
		fmt.Fprintf(&m, `<li><svg width="%d" height="10" aria-hidden="true"><path class="%s" d="M1 5h%d"/></svg>%s <b>%s</b></li>`,
			swatchWidth, s.class(), swatchWidth-2, escape(s.Name), escape(s.Value))
	}
	area, height := p.area()
	fmt.Fprintf(&m, `</ul><svg class="area" height="%d" role="img" aria-label="%s">%s</svg>`, height, escape(p.Title), area)
	return m.figure(p.Title, p.Note)
}

func (p Plot) legend() []Series {
	entries := slices.Clone(p.Series)
	for _, l := range p.Levels {
		if finite(l.Y) {
			entries = append(entries, Series{Name: l.Name, Value: p.Y.Format(l.Y), Color: l.Color, Dashed: true})
		}
	}
	return slices.DeleteFunc(entries, func(s Series) bool { return s.Name == "" })
}

func (s Series) class() string {
	if s.Dashed {
		return "line dashed " + s.Color.class()
	} else if s.Wide {
		return "line wide " + s.Color.class()
	}
	return "line " + s.Color.class()
}

func (p Plot) height() int { return cmp.Or(max(p.Height, 0), 180) }

// scales also reports whether there is a point to draw.
func (p Plot) scales() (x, y scale, drawn bool) {
	var bottom, top float64
	for _, s := range p.Series {
		for _, point := range s.Points {
			if point.known() {
				drawn, bottom, top = true, min(bottom, point.Y), max(top, point.Y)
			}
		}
	}
	for _, l := range p.Levels {
		if finite(l.Y) {
			bottom, top = min(bottom, l.Y), max(top, l.Y)
		}
	}
	return newScale(p.X.Unit, p.X.Min, p.X.Max, 5), newScale(p.Y, bottom, top, min(max(p.height()/30, 2), 6)).widened(), drawn
}
