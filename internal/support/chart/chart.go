// Package chart draws the charts of the dashboard, the load test's report and the
// docs. As HTML a chart fills the width of a page that has [Stylesheet], and
// a [Scorecard] is an SVG file that stands alone. Both forms escape all text,
// follow the light or dark theme, and need neither script nor style attributes.
package chart

import (
	_ "embed"
	"fmt"
	"html"
	"html/template"
	"strings"
)

var (
	//go:embed chart.css
	chartStyle string
	//go:embed page.css
	pageStyle string
)

// Stylesheet styles the charts and a page around them. page.css lists its classes.
func Stylesheet() template.CSS { return template.CSS(chartStyle + pageStyle) }

// Color is one of a set that stays apart under the common kinds of colour blindness.
type Color uint8

// The colours. Ink is that of text.
const (
	Blue Color = iota
	Orange
	Green
	Purple
	Grey
	Red
	Ink
)

func (c Color) class() string {
	return [...]string{"blue", "orange", "green", "purple", "grey", "red", "ink"}[min(c, Ink)]
}

// letterWidth is a generous mean in pixels for 12px text, which only a browser can measure.
const letterWidth = 6.6

// markup is SVG or HTML in the making. Text enters it through escape alone.
type markup struct{ strings.Builder }

// escape also replaces what XML forbids, so that a file stays well-formed.
func escape(text string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if r < ' ' || r == '\uFFFE' || r == '\uFFFF' {
			return ' '
		}
		return r
	}, text))
}

func textWidth(text string) float64 { return letterWidth * float64(len([]rune(text))) }

func (m *markup) figure(title, note string) template.HTML {
	caption := fmt.Sprintf(`<figcaption><b>%s</b> <span>%s</span></figcaption>`, escape(title), escape(note))
	return template.HTML(`<figure class="chart">` + caption + m.String() + `</figure>`)
}
