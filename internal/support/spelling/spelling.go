// Package spelling finds the name that a mistyped word was meant to be.
package spelling

import (
	"fmt"
	"slices"
	"strings"
)

// Nearest returns the index of the name that word is a slip for, or -1. Words
// are compared after fold has dropped the differences that do not count.
func Nearest(word string, names []string, fold func(string) string) int {
	const longestName = 32
	if len(word) > longestName {
		return -1
	}
	word = fold(word)
	best, least := -1, 1+max(1, len(word)/4)
	for i, name := range names {
		name = fold(name)
		distance := editDistance(word, name)
		if len(word) >= 4 && strings.HasPrefix(name, word) {
			distance = min(distance, 1)
		}
		if distance < least {
			best, least = i, distance
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = 1 + min(old[j], old[j+1], row[j])
			if a[i] == b[j] {
				row[j+1] = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], 1+older[j-1])
			}
		}
	}
	return row[len(b)]
}

// Find returns the position of text among names, in any letter case.
func Find(kind string, names []string, text []byte) (int, error) {
	name := strings.TrimSpace(string(text))
	i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
	if i < 0 {
		return 0, fmt.Errorf("%s %.40q is unknown: use one of %s", kind, string(text), strings.Join(names, ", "))
	}
	return i, nil
}
