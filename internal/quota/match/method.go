package match

import (
	"slices"
	"strings"
)

// methods are those of HTTP and WebDAV, and the PURGE of caches, most used first.
// A store keeps hashes of these names, so they never change.
var methods = [...]string{
	"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY", "CONNECT", "TRACE",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE",
}

// Method returns a method in upper case, or "" if it is unknown. Some servers
// take "post" for POST.
func Method(name string) string {
	for _, method := range &methods {
		if len(method) == len(name) && (method == name || strings.EqualFold(method, name)) {
			return method
		}
	}
	return ""
}

// CutMethod parts a pattern such as "POST /login". The method is "" if it has none.
func CutMethod(pattern string) (method, rest string) {
	word, rest, _ := strings.Cut(pattern, " ")
	rest = strings.TrimLeft(rest, " ")
	if method = Method(word); method == "" || !mayBePath(rest) {
		return "", pattern
	}
	return method, rest
}

// Fitting returns the methods that fit those named. Routers send HEAD to the handler of GET.
func Fitting(named ...string) (fitting []string) {
	for _, name := range named {
		if fitting = append(fitting, Method(name)); Method(name) == "GET" {
			fitting = append(fitting, "HEAD")
		}
	}
	return fitting
}

// NamesMethod reports whether s spells out a method, in Method or in a pattern.
func (s *Selector) NamesMethod(method string) bool {
	return slices.Contains(Fitting(s.Method...), method) || slices.ContainsFunc(s.Resource, func(pattern string) bool {
		named, _ := CutMethod(pattern)
		return named == method
	})
}

// ReadsMethod reports whether s goes by a call's method.
func (s *Selector) ReadsMethod() bool {
	return len(s.Method) > 0 || slices.ContainsFunc(s.Resource, func(pattern string) bool {
		named, _ := CutMethod(pattern)
		return named != ""
	})
}
