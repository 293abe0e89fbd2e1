package identify

import (
	"path"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/quota/match"
)

// Resource returns a path as [path.Clean] leaves it, cut to fit a Request.
func Resource(decodedPath string) string {
	if !strings.HasPrefix(decodedPath, "/") {
		decodedPath = "/" + decodedPath
	}
	return CutResource(path.Clean(decodedPath))
}

// CutResource fits a name to a Request's resource.
func CutResource(name string) string { return name[:min(len(name), adaptive.MaxResourceBytes)] }

// AppendAliases appends the names other than resource under which a router may
// look up a path, at most [adaptive.MaxAliases]. sentPath may be "" if it is spelled
// as net/url would spell it. Without them /work/../ping would be free work, and
// /api/, //api/ and //api/..%2Fx would escape a rule for /api/*.
func AppendAliases(names []string, resource, decodedPath, sentPath string) []string {
	unclean := decodedPath != resource
	if unclean {
		names = append(names, CutResource(decodedPath))
		// The usual final slash needs no second name, nor its allocation.
		if strings.TrimSuffix(decodedPath, "/") != resource && endsInDirectory(decodedPath) {
			names = append(names, resolved(decodedPath))
		}
	}
	if sentPath != "" && sentPath != decodedPath {
		names = append(names, CutResource(sentPath))
	}
	if unclean && sentPath != "" || strings.Contains(sentPath, `\`) {
		// As a browser's URL parser reads it: \ ends a segment, and %2F does not.
		for _, pair := range [...][2]string{{`\`, "/"}, {"%2F", "%252F"}, {"%2f", "%252f"}} {
			sentPath = strings.ReplaceAll(sentPath, pair[0], pair[1])
		}
		if name := resolved(Unescape(sentPath)); name != resource {
			names = append(names, name)
		}
	}
	return names
}

// resolved is [Resource], but keeps the final slash of a directory.
func resolved(decodedPath string) string {
	resource := Resource(decodedPath)
	if resource != "/" && endsInDirectory(decodedPath) {
		return CutResource(resource + "/")
	}
	return resource
}

func endsInDirectory(decodedPath string) bool {
	_, last := path.Split(decodedPath)
	return last == "" || last == "." || last == ".."
}

// Unescape leaves a broken escape as it is and decodes the others.
func Unescape(sentPath string) string {
	if !strings.Contains(sentPath, "%") {
		return sentPath
	}
	return string(match.AppendUnescaped(make([]byte, 0, len(sentPath)), sentPath))
}
