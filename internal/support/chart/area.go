package chart

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// area is the part of a plot within its axes. Positions across it are percentages,
// so that it takes any width while its text keeps its size.
type area struct {
	markup
	x, y        scale
	top, bottom int
}

func (p Plot) area() (svg string, height int) {
	x, y, drawn := p.scales()
	a := area{x: x, y: y, top: 10, bottom: 10 + p.height()}
	a.axes(drawn)
	if drawn {
		a.lines(p.Series)
		for _, l := range p.Levels {
			if y.holds(l.Y) {
				a.across(Series{Color: l.Color, Dashed: true}.class(), l.Y)
			}
		}
		a.marks(p.Marks)
	} else {
		a.label(50, 0, float64(a.top+a.bottom)/2, "note middle halo", cmp.Or(p.Empty, "No data"))
	}
	height = a.bottom + lineHeight + 6
	if p.X.Label != "" {
		a.label(50, 0, float64(height+12), "note middle", p.X.Label)
		height += lineHeight + 2
	}
	return a.String(), height
}

func (a *area) percent(x float64) float64 { return 100 * a.x.share(x) }

func (a *area) pixel(y float64) float64 {
	return float64(a.bottom) - a.y.share(y)*float64(a.bottom-a.top)
}

func (a *area) label(percent float64, dx int, y float64, class, text string) {
	fmt.Fprintf(a, `<text class="%s" x="%.1f%%" dx="%d" y="%.0f">%s</text>`, class, percent, dx, y, escape(text))
}

func (a *area) across(class string, y float64) {
	fmt.Fprintf(a, `<line class="%s" x2="100%%" y1="%.1f" y2="%.1[2]f"/>`, class, math.Floor(a.pixel(y))+0.5)
}

func (a *area) axes(drawn bool) {
	if !drawn {
		a.across("rule", a.y.min)
		return
	}
	for _, tick := range a.y.ticks() {
		a.across("rule", tick)
		a.label(0, -7, a.pixel(tick)+4, "tick end", a.y.unit.Format(tick))
	}
	for _, tick := range a.x.ticks() {
		fmt.Fprintf(a, `<line class="rule" x1="%.1f%%" x2="%.1[1]f%%" y1="%d" y2="%d"/>`, a.percent(tick), a.bottom, a.bottom+5)
		a.label(a.percent(tick), 0, float64(a.bottom+lineHeight+2), "tick middle", a.x.unit.Format(tick))
	}
}

// runs splits points at their gaps.
func runs(points []Point) [][]Point {
	var all [][]Point
	for len(points) > 0 {
		end := slices.IndexFunc(points, func(p Point) bool { return !p.known() })
		if end < 0 {
			return append(all, points)
		} else if end > 0 {
			all = append(all, points[:end])
		}
		points = points[end+1:]
	}
	return all
}

func (a *area) lines(all []Series) {
	fmt.Fprintf(a, `<svg viewBox="0 0 %d %d" height="%[2]d" preserveAspectRatio="none" overflow="visible">`, gridWidth, a.bottom)
	for _, s := range all {
		for _, run := range runs(s.Points) {
			var path []byte
			for _, p := range run {
				path = fmt.Appendf(path, " %.1f %.1f", gridWidth*a.x.share(p.X), a.pixel(p.Y))
			}
			if s.Filled {
				fmt.Fprintf(a, `<path class="shade %s" d="M%sV%dH%.1fZ"/>`, s.Color.class(), path, a.bottom, gridWidth*a.x.share(run[0].X))
			}
			// With h0 a lone point is a line too, and shows as a dot.
			fmt.Fprintf(a, `<path class="%s" d="M%sh0"/>`, s.class(), path)
		}
	}
	a.WriteString(`</svg>`)
	for _, s := range all {
		for _, p := range s.Points {
			if s.Dots && p.known() {
				fmt.Fprintf(a, `<circle class="dot %s" cx="%.1f%%" cy="%.1f" r="3.5"><title>%s: %s</title></circle>`,
					s.Color.class(), a.percent(p.X), a.pixel(p.Y), a.x.unit.Format(p.X), a.y.unit.Format(p.Y))
			}
		}
	}
}

// marks goes from right to left, and puts each label in the first row where it fits on a phone.
func (a *area) marks(marks []Mark) {
	marks = slices.DeleteFunc(slices.Clone(marks), func(m Mark) bool { return !a.x.holds(m.X) })
	slices.SortStableFunc(marks, func(m, n Mark) int { return cmp.Compare(m.X, n.X) })
	takenFrom := []float64{math.Inf(1), math.Inf(1), math.Inf(1)}
	var labels area // drawn last, so that no line crosses them
	for _, m := range slices.Backward(marks) {
		at, size := a.x.share(m.X)*narrowest, textWidth(m.Label)+8
		fmt.Fprintf(a, `<line class="mark" x1="%.1f%%" x2="%.1[1]f%%" y1="%d" y2="%d"><title>%s</title></line>`,
			a.percent(m.X), a.top-6, a.bottom, escape(m.Label))
		from, dx, class := at, 5, "flag halo"
		if at > narrowest/2 {
			from, dx, class = at-size, -5, "flag halo end"
		}
		if row := slices.IndexFunc(takenFrom, func(taken float64) bool { return from+size <= taken }); row >= 0 && m.Label != "" {
			takenFrom[row] = from
			labels.label(a.percent(m.X), dx, float64(a.top+13+row*lineHeight), class, m.Label)
		}
	}
	a.WriteString(labels.String())
}
