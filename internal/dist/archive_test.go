package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// list unpacks an archive into a line for each file.
func list(t *testing.T, name string, archive []byte) (lines []string) {
	add := func(name string, mode fs.FileMode, content io.Reader) {
		text, err := io.ReadAll(content)
		check(t, err)
		lines = append(lines, fmt.Sprintf("%s %o %s", name, mode, text))
	}
	if strings.HasSuffix(name, ".zip") {
		files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		check(t, err)
		for _, file := range files.File {
			content, err := file.Open()
			check(t, err)
			add(file.Name, file.Mode(), content)
		}
		return lines
	}
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	check(t, err)
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		check(t, err)
		add(header.Name, header.FileInfo().Mode(), files)
	}
}

func TestArchivesHoldTheProgramAndTheManual(t *testing.T) {
	manual, err := readManual(fstest.MapFS{
		"README.md": {Data: []byte("a")}, "deploy/nginx/site.conf": {Data: []byte("b")}, "docs/install.md": {Data: []byte("c")},
		"deploy": {Mode: fs.ModeDir}, "go.mod": {}, "testdata/policies/login.yaml": {Data: []byte("e")}, "examples/guard.sh": {Data: []byte("d")},
	})
	check(t, err)
	for _, c := range []struct{ version, system, folder, extension, program string }{
		{"v1.2.3+dirty", "linux", "adaptived_v1.2.3+dirty_linux_arm64", ".tar.gz", "adaptived"},
		{"(devel)", "windows", "adaptived_devel_windows_arm64", ".zip", "adaptived.exe"},
	} {
		name, archive, err := pack(c.version, c.system, "arm64", []byte("code"), manual)
		check(t, err)
		want := []string{
			c.folder + "/" + c.program + " 755 code", c.folder + "/README.md 644 a",
			c.folder + "/deploy/nginx/site.conf 644 b", c.folder + "/docs/install.md 644 c", c.folder + "/examples/guard.sh 755 d",
			c.folder + "/testdata/policies/login.yaml 644 e",
		}
		if got := list(t, name, archive); name != c.folder+c.extension || !slices.Equal(got, want) {
			t.Errorf("%s holds %q, want %s with %q", name, got, c.folder+c.extension, want)
		}
	}
}
