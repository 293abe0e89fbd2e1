package chart

import (
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil { // the command line overrides them
		panic(err)
	}
	m.Run()
}

type element struct {
	name       string
	attributes map[string]string
	text       string
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

// parse fails unless markup is well-formed, with only numbers where numbers belong.
func parse(t fataler, markup string) (all []element) {
	t.Helper()
	for decoder := xml.NewDecoder(strings.NewReader(markup)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatalf("%v in %s", err, markup)
		}
		switch token := token.(type) {
		case xml.StartElement:
			e := element{name: token.Name.Local, attributes: map[string]string{}}
			for _, a := range token.Attr {
				e.attributes[a.Name.Local] = a.Value
				if a.Name.Local != "aria-label" && (strings.Contains(a.Value, "NaN") || strings.Contains(a.Value, "Inf") || strings.Contains(a.Value, "%!")) {
					t.Fatalf("%s has %s=%q", e.name, a.Name.Local, a.Value)
				}
			}
			all = append(all, e)
		case xml.CharData:
			all[len(all)-1].text += strings.TrimSpace(string(token))
		}
	}
}

// pick returns an attribute, or the text, of each element whose class starts so.
func pick(all []element, class, attribute string) (found []string) {
	for _, e := range all {
		if !strings.HasPrefix(e.attributes["class"], class) {
			continue
		}
		if attribute == "" {
			found = append(found, e.text)
		} else {
			found = append(found, e.attributes[attribute])
		}
	}
	return found
}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		unit  Unit
		value float64
		want  string
	}{
		{Number, 999.6, "1k"}, {Number, 12345, "12.3k"}, {Number, -2e6, "−2M"}, {Number, math.Copysign(0, -1), "0"}, {Number, 1e300, "1e+300"},
		{PerSecond, 0.5, "0.5/s"}, {PerSecond, 1e9, "1G/s"}, {Fraction, 0.07, "7%"}, {Times, 1.2 / 0.8, "1.5×"},
		{Seconds, 0.00025, "250 µs"}, {Seconds, 0.0123, "12.3 ms"}, {Seconds, 0.9999, "1 s"}, {Seconds, math.NaN(), "–"},
		{Ago, 0, "now"}, {Ago, -45, "−45 s"}, {Ago, -120, "−2 min"},
	} {
		if got := c.unit.Format(c.value); got != c.want {
			t.Errorf("%v is %q, want %q", c.value, got, c.want)
		}
	}
}

func TestAPlotPlacesItsParts(t *testing.T) {
	all := parse(t, string(Plot{
		Height: 100, X: Axis{Unit: Ago, Min: -60}, Y: PerSecond,
		Series: []Series{{Points: []Point{{-60, 0}, {-45, 50}, {-30, math.NaN()}, {0, 75}}}},
		Levels: []Level{{Y: 140, Color: Red}},
		Marks:  []Mark{{"before the axis", -61}, {"tuned", -15}},
	}.HTML()))
	want(t, pick(all, "tick end", ""), "0/s", "50/s", "100/s", "150/s")
	want(t, pick(all, "tick middle", ""), "−1 min", "−45 s", "−30 s", "−15 s", "now")
	want(t, pick(all, "line blue", "d"), "M 0.0 110.0 250.0 76.7h0", "M 1000.0 60.0h0")
	want(t, pick(all, "line dashed red", "y1"), "16.5")
	want(t, pick(all, "mark", "x1"), "75.0%")
	want(t, pick(all, "flag", ""), "tuned")
}

func TestCrowdedMarksKeepTheLatestLabels(t *testing.T) {
	p := Plot{X: Axis{Max: 100}, Series: []Series{{Points: []Point{{0, 1}, {100, 1}}}}, Marks: []Mark{{"far", 5}, {"a", 90}, {"b", 91}, {"c", 92}, {"d", 93}}}
	all := parse(t, string(p.HTML()))
	want(t, pick(all, "flag", ""), "d", "c", "b", "far")
	want(t, pick(all, "flag", "y"), "23", "39", "55", "23")
	want(t, pick(all, "mark", "x1"), "93.0%", "92.0%", "91.0%", "90.0%", "5.0%")
}

func TestBarsAreScaledByColumn(t *testing.T) {
	page := parse(t, string(Bars{
		Columns: []Column{{Color: Green}, {Color: Red}},
		Rows:    []Row{{Values: []float64{150, 10}}, {Values: []float64{30, 40}}, {Values: []float64{math.NaN(), math.NaN()}}},
	}.HTML()))
	want(t, pick(page, "bar green", "width"), "100.0%", "20.0%")
	want(t, pick(page, "bar red", "width"), "25.0%", "100.0%")
}

func TestScoresAreScaledAndGraded(t *testing.T) {
	file := parse(t, Scorecard{
		Columns: []string{"a", "b"},
		Groups:  []Group{{Rows: []Row{{Values: []float64{150, 10}}, {Values: []float64{25, 40}}, {Values: []float64{math.NaN(), math.NaN()}}}}},
		Grades:  []Grade{{From: 50, Color: Green}, {Color: Red}},
	}.SVG())
	const swatch = "12"
	want(t, pick(file, "bar green", "width"), "78", swatch)
	want(t, pick(file, "bar red", "width"), "8", "20", "31", swatch)
	want(t, pick(file, "middle plain", ""), "150", "10", "25", "40")
}

func TestEmptyChartsSaySo(t *testing.T) {
	p, b := Plot{Empty: "Nothing yet", Series: []Series{{Points: []Point{{1, math.NaN()}}}}}, Bars{Empty: "Nothing yet"}
	for _, markup := range []string{string(p.HTML()), string(b.HTML())} {
		if !slices.ContainsFunc(parse(t, markup), func(e element) bool { return e.text == "Nothing yet" }) {
			t.Errorf("no word of it in %s", markup)
		}
	}
}

func TestAnyInputGivesSoundMarkup(t *testing.T) {
	number := rapid.OneOf(rapid.Float64(), rapid.Float64Range(-10, 10), rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.MaxFloat64, -math.MaxFloat64}))
	rapid.Check(t, func(t *rapid.T) {
		text := `"><script onload='x'>&` + "\x00\xff" + rapid.String().Draw(t, "text")
		n := func() float64 { return number.Draw(t, "number") }
		unit := Unit(rapid.IntRange(0, int(Ago)).Draw(t, "unit"))
		p := Plot{
			Title: text, Note: text, Empty: text, X: Axis{text, unit, n(), n()}, Y: unit,
			Series: []Series{{Name: text, Value: text, Filled: true, Dots: true, Points: []Point{{n(), n()}, {n(), n()}}}},
			Levels: []Level{{Name: text, Y: n()}}, Marks: []Mark{{text, n()}},
		}
		rows := []Row{{Name: text, Note: text, Values: []float64{n()}}}
		b := Bars{Title: text, Note: text, Columns: []Column{{Title: text, Unit: unit}}, Rows: rows}
		c := Scorecard{Title: text, Note: text, Footnotes: []string{text}, Columns: []string{text}, Grades: []Grade{{Name: text, From: n()}}, Groups: []Group{{text, rows}}}
		for _, markup := range []string{string(p.HTML()), string(b.HTML()), c.SVG()} {
			for _, e := range parse(t, markup) {
				if _, has := e.attributes["onload"]; has || e.name == "script" {
					t.Fatalf("text became markup in %s", markup)
				}
			}
		}
	})
}
