// Package table writes Markdown tables.
package table

import "strings"

// Missing fills a cell that has no figure.
const Missing = "–"

// Markdown aligns the first textColumns columns left, and the others right.
func Markdown(textColumns int, header []string, rows [][]string) string {
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(header) + strings.Repeat("|---", textColumns) + strings.Repeat("|--:", len(header)-textColumns) + "|\n"
	for _, row := range rows {
		text += line(row)
	}
	return text
}
