package adaptived_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	exampleCode = regexp.MustCompile("(?ms)^```(?:go|yaml)$(.*?)^```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	inlineLink  = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(files fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(files, page)
	return fencedCode.ReplaceAllString(string(text), ""), err
}

// anchors names a page's headings as GitHub does.
func anchors(text string) []string {
	var names []string
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		title := strings.ToLower(strings.TrimSpace(match[1]))
		name := strings.ReplaceAll(punctuation.ReplaceAllString(title, ""), " ", "-")
		if earlier := seen[name]; earlier > 0 {
			names = append(names, fmt.Sprintf("%s-%d", name, earlier))
		} else {
			names = append(names, name)
		}
		seen[name]++
	}
	return names
}

func resolves(files fs.FS, page, link string) bool {
	file, anchor, hasAnchor := strings.Cut(link, "#")
	if file != "" {
		page = path.Join(path.Dir(page), file)
	}
	if !hasAnchor {
		_, err := fs.Stat(files, page)
		return err == nil
	}
	text, err := prose(files, page)
	return err == nil && slices.Contains(anchors(text), anchor)
}

func brokenLinks(t *testing.T, files fs.FS, page string) []string {
	t.Helper()
	text, err := prose(files, page)
	if err != nil {
		t.Fatal(err)
	}
	var broken []string
	for _, match := range inlineLink.FindAllStringSubmatch(inlineCode.ReplaceAllString(text, ""), -1) {
		link := match[1]
		if hasScheme := strings.Contains(link, ":"); !hasScheme && !resolves(files, page, link) {
			broken = append(broken, link)
		}
	}
	return broken
}

func TestEveryLinkInTheDocsResolves(t *testing.T) {
	files, pages := os.DirFS("."), []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(files, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages {
		for _, link := range brokenLinks(t, files, page) {
			t.Errorf("%s links to %s, which does not exist", page, link)
		}
	}
}

// Each guide's example is quoted from a file that a test runs.
func TestTheGuidesQuoteTestedExamples(t *testing.T) {
	for guide, tested := range map[string]string{
		"docs/batch-job.md":        "adaptive/example_batch_test.go",
		"docs/model-server.md":     "testdata/policies/model-server.yaml",
		"docs/third-party-apis.md": "adaptive/adaptivehttp/example_waiting_test.go",
	} {
		text, guideErr := os.ReadFile(guide)
		source, sourceErr := os.ReadFile(tested)
		example := exampleCode.FindSubmatch(text)
		if err := errors.Join(guideErr, sourceErr); err != nil || example == nil {
			t.Fatalf("%s has no example: %v", guide, err)
		}
		if words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }; !strings.Contains(words(source), words(example[1])) {
			t.Errorf("the first example of %s is not in %s", guide, tested)
		}
	}
}

func TestTheLinkCheckFindsBrokenLinks(t *testing.T) {
	files := fstest.MapFS{
		"b.md": {Data: []byte("# `GET /x`, twice\n# `GET /x`, twice\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[a](#top) [b](../b.md#get-x-twice) [c](../b.md#get-x-twice-1) " +
			"[d](https://example.com) `f[T](x)` [e](b.md) [f](#end) [g](../b.md#comment)")},
	}
	want := []string{"b.md", "#end", "../b.md#comment"}
	if got := brokenLinks(t, files, "docs/a.md"); !slices.Equal(got, want) {
		t.Errorf("the broken links are %q, want %q", got, want)
	}
}
