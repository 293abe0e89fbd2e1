// Package chart draws the charts of the dashboard, the load test's report and the
// docs. As HTML a chart fills the width of a page that has [Stylesheet], and
// [Bars] can also be an SVG file that stands alone. Both forms escape all text,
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

// The measures of a file, in pixels.
const (
	margin = 24
	titleY = 38
	noteY  = 58
	// letterWidth is a generous mean for 12px text, which only a browser can measure.
	letterWidth = 6.6
)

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

func (m *markup) text(x, y int, class, text string) {
	if text != "" {
		fmt.Fprintf(m, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, escape(text))
	}
}

func (m *markup) rect(x, y, width, height int, class string) {
	fmt.Fprintf(m, `<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="3"/>`+"\n", class, x, y, width, height)
}

// file paints its own background, so it stays readable on a page whose theme is not the browser's.
func (m *markup) file(title, note string, width, height int) string {
	var f markup
	fmt.Fprintf(&f, `<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>%s</title>
<style>
%s</style>
<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>
`, width, height, escape(title), chartStyle, width-1, height-1)
	f.text(margin, titleY, "title", title)
	f.text(margin, noteY, "note", note)
	return f.String() + m.String() + "</svg>\n"
}

func (m *markup) figure(title, note string) template.HTML {
	caption := ""
	if title+note != "" {
		caption = fmt.Sprintf(`<figcaption><b>%s</b> <span>%s</span></figcaption>`, escape(title), escape(note))
	}
	return template.HTML(`<figure class="chart">` + caption + m.String() + `</figure>`)
}
