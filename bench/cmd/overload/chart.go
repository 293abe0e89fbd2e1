package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/adaptived/adaptived/bench/internal/roster"
	"github.com/adaptived/adaptived/internal/scenario"
)

// The chart's measures, in pixels.
const (
	margin      = 24
	labelWidth  = 236
	columnWidth = 90
	barWidth    = 78
	barHeight   = 20
	rowHeight   = 26
	groupHeight = 28
	headerY     = 96
	minColumns  = 6 // the room that the title needs
)

// Bars change colour at these percentages, whichever limiter they belong to.
const goodFrom, fairFrom = 80, 50

// The chart paints its own background, so it stays readable on a page whose
// theme is not the browser's.
const chartStyle = `<style>
text{font:13px -apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:18px}.title,.strong{font-weight:600}.note{font-size:12px;fill:#59636e}
.middle{text-anchor:middle}.card{fill:#fff;stroke:#d1d9e0}.rule{stroke:#d1d9e0}.ours{fill:none;stroke:#0969da;stroke-width:1.5}
.good{fill:#8fdcc2}.fair{fill:#f7cd6b}.poor{fill:#f0776c}.track{fill-opacity:.25}.poor.track{fill-opacity:.4}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.note{fill:#9198a1}.card{fill:#0d1117;stroke:#3d444d}.rule{stroke:#3d444d}.ours{stroke:#4493f8}
.good{fill:#17705a}.fair{fill:#946a0c}.poor{fill:#d63c35}
}
</style>
`

func describe(name string) string {
	return map[string]string{
		"pool-surge":    "3× a pool's capacity",
		"cold-start":    "overloaded from birth",
		"slowdown":      "a dependency slows",
		"thrash":        "slower when crowded",
		"mixed-surge":   "cheap and costly calls",
		"cpu-surge":     "3× the CPU's capacity",
		"healthy-step":  "traffic grows 15×",
		"latency-shift": "slower, not queueing",
		"busy":          "80% of capacity",
		"neighbour":     "others fill the CPU",
	}[name]
}

// chart draws the comparison as an SVG grid of bars.
func (r *report) chart() string {
	rows, columns := r.grid()
	scenarios, totals := r.lines()
	var overloaded, healthy []line
	for i, s := range rows {
		if slices.ContainsFunc(s.Phases, overloads) {
			overloaded = append(overloaded, scenarios[i])
		} else {
			healthy = append(healthy, scenarios[i])
		}
	}

	c := canvas{columns: columns, width: 2*margin + labelWidth + max(minColumns, len(columns))*columnWidth, y: headerY + 10}
	c.text(margin, 38, "title", "Useful work done, in percent of the most that the service could do")
	c.text(margin, 58, "note", fmt.Sprintf("Answers count if at most %s late. Every limiter at its defaults, over loopback HTTP (%v).", millis(scenario.Allowance), r.Conditions))
	for i, l := range columns {
		c.text(columnX(i)+columnWidth/2, headerY, "middle strong", l.Title())
	}
	c.group("Overloaded: shed the excess", overloaded, "")
	c.group("Healthy: shed nothing", healthy, "")
	c.group("", totals, "strong")
	if i := slices.Index(columns, roster.Ours); i >= 0 {
		c.rect(columnX(i), headerY-20, columnWidth, c.y-headerY+20, "ours")
	}
	c.legend()

	height := c.y + margin - 6
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Goodput of each limiter in each overload scenario</title>
%s<rect class="card" x=".5" y=".5" width="%d" height="%d" rx="8"/>
%s</svg>
`, c.width, height, chartStyle, c.width-1, height-1, c.body.String())
}

// canvas is drawn from the top down: y is where the next row goes.
type canvas struct {
	body    strings.Builder
	columns []roster.Limiter
	width   int
	y       int
}

func columnX(i int) int { return margin + labelWidth + i*columnWidth }

func (c *canvas) group(heading string, rows []line, class string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(&c.body, `<path class="rule" d="M%d %d.5H%d"/>`+"\n", margin, c.y, c.width-margin)
	if heading == "" {
		c.y += 10
	} else {
		c.text(margin, c.y+19, "strong", heading)
		c.y += groupHeight
	}
	for _, row := range rows {
		baseline := c.y + 15
		c.text(margin, baseline, class, row.name)
		c.text(margin+92, baseline, "note", describe(row.name))
		for i, l := range c.columns {
			if goodput, ok := row.goodput[l]; ok {
				c.bar(columnX(i)+(columnWidth-barWidth)/2, goodput)
				c.text(columnX(i)+columnWidth/2, baseline, "middle "+class, fmt.Sprintf("%.0f", math.Round(100*goodput)))
			}
		}
		c.y += rowHeight
	}
	c.y += 3
}

func (c *canvas) bar(x int, goodput float64) {
	grade := "poor"
	switch shown := math.Round(100 * goodput); {
	case shown >= goodFrom:
		grade = "good"
	case shown >= fairFrom:
		grade = "fair"
	}
	c.rect(x, c.y, barWidth, barHeight, grade+" track")
	c.rect(x, c.y, int(math.Round(barWidth*min(1, goodput))), barHeight, grade)
}

func (c *canvas) legend() {
	c.y += 24
	for i, key := range [][2]string{
		{"good", fmt.Sprintf("%d or more", goodFrom)},
		{"fair", fmt.Sprintf("%d to %d", fairFrom, goodFrom-1)},
		{"poor", fmt.Sprintf("under %d", fairFrom)},
	} {
		x := margin + i*100
		c.rect(x, c.y-10, 12, 12, key[0])
		c.text(x+17, c.y, "note", key[1])
	}
}

func (c *canvas) rect(x, y, width, height int, class string) {
	fmt.Fprintf(&c.body, `<rect class="%s" x="%d" y="%d" width="%d" height="%d" rx="3"/>`+"\n", class, x, y, width, height)
}

func (c *canvas) text(x, y int, class, text string) {
	if text != "" {
		fmt.Fprintf(&c.body, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(text))
	}
}
