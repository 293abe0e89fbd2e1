package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/internal/daemon/loadtest"
)

func readReport(t *testing.T, pattern string) (report loadtest.Report) {
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %v", pattern, paths)
	}
	content, err := os.ReadFile(paths[0])
	if err == nil {
		err = json.Unmarshal(content, &report)
	}
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestLoadtestSendsTheRequestAndReportsWhenInterrupted(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("body", []byte("a\nb"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var requests atomic.Int64
	target := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if got := fmt.Sprintf("%s %s %s", r.Method, r.Header["X-Key"], body); err == nil && got != "POST [hush, hush 2] a\nb" {
			t.Errorf("the request is %q", got)
		}
		// By then the probes are over and the ramp has begun.
		if requests.Add(1) == 8 {
			interrupt()
		}
	}))
	defer target.Close()
	var out strings.Builder
	err := run(ctx, []string{"loadtest", "--target", target.URL, "-H", "X-Key: hush, hush", "-H", "x-key:2", "--body", "@body", "--timeout=1m"}, nil, &out, io.Discard)
	if err == nil || err.Error() != "interrupted" || !strings.Contains(out.String(), "No-load latency") {
		t.Errorf("got %v and:\n%s", err, &out)
	}
	if r := readReport(t, "loadtest-*.json"); r.BodyBytes != 3 || r.NoLoad <= 0 {
		t.Errorf("got %+v", r)
	}
	if pages, _ := filepath.Glob("loadtest-*.html"); len(pages) != 1 {
		t.Errorf("the pages are %v", pages)
	}
}

func TestLoadtestOfErrorsOverwritesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "report.json")
	if err := os.WriteFile(path, []byte(strings.Repeat("mine", 1000)), 0o600); err != nil {
		t.Fatal(err)
	}
	target := httptest.NewServer(http.NotFoundHandler())
	defer target.Close()
	args := []string{"loadtest", "--target", target.URL, "--json", path, "--html=", "--timeout=1m"}
	if err := run(t.Context(), args, nil, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "add --overwrite") {
		t.Errorf("got %v", err)
	}
	if err := run(t.Context(), append(args, "--overwrite"), nil, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "only errors (HTTP 404)") {
		t.Errorf("got %v", err)
	}
	if r := readReport(t, path); r.Limit != loadtest.LimitErrors {
		t.Errorf("got %+v", r)
	}
}

func TestLoadtestOfAnUnreachableTargetLeavesNoFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	target := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer target.Close()
	args := []string{"loadtest", "--target", target.URL + "/?key=hush", "--timeout=1m", "--json", filepath.Join(dir, "r.json"), "--html", filepath.Join(dir, "r.html")}
	err := run(t.Context(), args, nil, io.Discard, io.Discard)
	if files, _ := os.ReadDir(dir); err == nil || !strings.HasPrefix(err.Error(), "cannot reach "+target.URL) || strings.Contains(err.Error(), "hush") || len(files) > 0 {
		t.Errorf("got %v, and the files %v", err, files)
	}
}

func TestLoadtestTokenComesFromTheFlagOrTheEnvironment(t *testing.T) {
	for want, args := range map[string][]string{"variable": nil, "flag": {"--admin-token=flag"}} {
		s := newLoadtestSettings()
		if err := s.flags.Parse(args); err != nil {
			t.Fatal(err)
		}
		if err := s.complete([]string{"ADAPTIVED_ADMIN_TOKEN=variable\n"}); err != nil || s.AdminToken != want {
			t.Errorf("got %v and %q, want %q", err, s.AdminToken, want)
		}
	}
}

func TestEveryLoadtestFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/tuning.md")
	if err != nil {
		t.Fatal(err)
	}
	newLoadtestSettings().flags.VisitAll(func(f *pflag.Flag) {
		if !strings.Contains(string(page), "`--"+f.Name+"`") {
			t.Errorf("docs/tuning.md lacks --%s", f.Name)
		}
	})
}
