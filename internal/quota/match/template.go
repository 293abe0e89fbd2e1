package match

import (
	"regexp"
	"strings"
)

// placeholder is how a template writes any text of one segment, but not none.
const placeholder = "{}"

var (
	// restOfPath is {path...} in net/http, {path:path} in Starlette and <path:name> in Flask and Django.
	restOfPath = regexp.MustCompile(`\{\w+(\.\.\.|:path)\}|<path:\w+>`)
	// oneSegment is {id}, with or without a type or an expression, <id>, <int:id>, or a segment that begins :id.
	oneSegment = regexp.MustCompile(`\{[\pL_][\pL\pN_-]*(:([^{}]|\{[^{}]*\})+)?\}|<(\w+:)?\w+>|(/):[A-Za-z_]\w*`)
)

// Template rewrites the placeholders of a pattern for paths, however its router spells them.
func Template(pattern string) string {
	if _, path := CutMethod(pattern); !mayBePath(path) || !strings.ContainsAny(path, "{<:") {
		return pattern
	}
	return oneSegment.ReplaceAllString(restOfPath.ReplaceAllString(pattern, "*"), "${4}"+placeholder)
}

func mayBePath(pattern string) bool { return isPath(pattern) || strings.HasPrefix(pattern, "*") }

func hasPlaceholder(template string) bool {
	_, path := CutMethod(template)
	return mayBePath(path) && strings.Contains(path, placeholder)
}

// Specificity ranks patterns by how many characters they spell out. Among equals a name
// beats a placeholder, that beats a star, and then a method beats none.
func Specificity(pattern string) int {
	method, path := CutMethod(Template(pattern))
	stars, placeholders := strings.Count(path, "*"), strings.Count(path, placeholder)
	rank := 8*(len(path)-stars-len(placeholder)*placeholders) + min(len(method), 1)
	if stars > 0 {
		return rank - 4
	}
	return rank - 2*min(placeholders, 1)
}

// fitsTemplate is [Fits] for a pattern with placeholders. After a mismatch it lengthens
// the latest placeholder or, at the end of that one's segment, the latest star.
func fitsTemplate(template, text string) bool {
	type mark struct{ inTemplate, inText int }
	var at, star, hole mark // a mark of a wildcard is just after it, so it is zero only if there is none
	for at.inText < len(text) {
		switch rest := template[at.inTemplate:]; {
		case strings.HasPrefix(rest, "*"):
			at.inTemplate++
			star, hole = at, mark{}
		case strings.HasPrefix(rest, placeholder) && text[at.inText] != '/':
			at = mark{at.inTemplate + len(placeholder), at.inText + 1}
			hole = at
		case rest != "" && rest[0] == text[at.inText]:
			at = mark{at.inTemplate + 1, at.inText + 1}
		case hole != mark{} && text[hole.inText] != '/':
			hole.inText++
			at = hole
		case star != mark{}:
			// A later start in the placeholder's own segment would only try the same ends again.
			if hole != (mark{}) && !strings.Contains(template[star.inTemplate:hole.inTemplate], "/") {
				star.inText = hole.inText
			}
			star.inText++
			at, hole = star, mark{}
		default:
			return false
		}
	}
	return strings.Trim(template[at.inTemplate:], "*") == ""
}
