package match

import "strings"

// Fits reports whether pattern fits text. A * is any run of bytes; nothing else is special.
func Fits(pattern, text string) bool {
	first := strings.IndexByte(pattern, '*')
	if first < 0 {
		return pattern == text
	}
	last := strings.LastIndexByte(pattern, '*')
	text, ok := strings.CutPrefix(text, pattern[:first])
	if ok {
		text, ok = strings.CutSuffix(text, pattern[last+1:])
	}
	if ok && first < last {
		_, ok = skip(pattern[first+1:last+1], text)
	}
	return ok
}

// skip returns the text after parts, each of which ends in a star. Taking the
// first occurrence of a part leaves the most for the next, so it never has to go back.
func skip(parts, text string) (string, bool) {
	ok := true
	for ok && parts != "" {
		end := strings.IndexByte(parts, '*')
		_, text, ok = strings.Cut(text, parts[:end])
		parts = parts[end+1:]
	}
	return text, ok
}

// singleStars returns an equivalent pattern in which no star follows another.
func singleStars(pattern string) string {
	for strings.Contains(pattern, "**") {
		pattern = strings.ReplaceAll(pattern, "**", "*")
	}
	return pattern
}
