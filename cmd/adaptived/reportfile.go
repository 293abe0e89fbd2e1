package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/adaptived/adaptived/internal/daemon/loadtest"
)

type reportFile struct {
	flag, path string
	write      func(*loadtest.Report, io.Writer) error
}

func (s *loadtestSettings) reportFiles() (files []reportFile) {
	name := time.Now().Format("loadtest-20060102-150405.")
	for _, file := range []reportFile{{"json", s.json, (*loadtest.Report).WriteJSON}, {"html", s.html, (*loadtest.Report).WriteHTML}} {
		if !s.flags.Changed(file.flag) {
			file.path = name + file.flag
		}
		if file.path != "" {
			files = append(files, file)
		}
	}
	return files
}

// checkFiles finds out before the test, and not after it, that a report cannot be written.
func (s *loadtestSettings) checkFiles(files []reportFile) error {
	if len(files) == 2 && filepath.Clean(files[0].path) == filepath.Clean(files[1].path) {
		return fmt.Errorf("--json and --html are both %s: give each a file of its own", files[0].path)
	}
	var mistakes []error
	for _, file := range files {
		f, err := os.OpenFile(file.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			err = errors.Join(f.Close(), os.Remove(file.path))
		} else if s.overwrite && errors.Is(err, fs.ErrExist) {
			if f, err = os.OpenFile(file.path, os.O_WRONLY, 0); err == nil {
				err = f.Close()
			}
		}
		mistakes = append(mistakes, file.explain(err))
	}
	return errors.Join(mistakes...)
}

func (s *loadtestSettings) save(file reportFile, report *loadtest.Report) error {
	var content bytes.Buffer
	if err := file.write(report, &content); err != nil {
		return file.explain(err)
	}
	existing := os.O_EXCL
	if s.overwrite {
		existing = os.O_TRUNC
	}
	f, err := os.OpenFile(file.path, os.O_WRONLY|os.O_CREATE|existing, 0o666)
	if err != nil {
		return file.explain(err)
	}
	_, err = content.WriteTo(f)
	return file.explain(errors.Join(err, f.Close()))
}

func (f reportFile) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist):
		return fmt.Errorf("--%s: %s exists: choose another name, or add --overwrite", f.flag, f.path)
	}
	return fmt.Errorf("--%s: %w", f.flag, err)
}
