package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/internal/loadtest"
)

const (
	maxBodyBytes  = 16 << 20
	aboutLoadtest = `adaptived loadtest finds a service's capacity and no-load latency, and with --admin the best β/α.
It overloads the target on purpose: aim it only at a service of yours that may slow down.

Usage:
  adaptived loadtest --target URL [flags]
`
)

type loadtestSettings struct {
	loadtest.Config
	flags            *pflag.FlagSet
	body, json, html string
	overwrite        bool
}

func newLoadtestSettings() *loadtestSettings {
	f := subcommandFlags("loadtest")
	s := &loadtestSettings{Config: loadtest.DefaultConfig(), flags: f}
	f.StringVar(&s.Target, "target", "", "the `URL` to load")
	f.StringVarP(&s.Method, "method", "X", "", "the HTTP `method` (default GET, or POST with a body)")
	f.StringArrayVarP(&s.Headers, "header", "H", nil, "a header, as `'Name: value'`; may be repeated")
	f.StringVar(&s.body, "body", "", "the body: `text`, or @FILE")
	f.StringVar(&s.Admin, "admin", "", "the `URL` of the admin listener of the limiter that guards the target (default none)")
	f.StringVar(&s.AdminToken, "admin-token", "", "its `token`; also read from ADAPTIVED_ADMIN_TOKEN")
	f.Float64SliceVar(&s.Ratios, "ratios", s.Ratios, "the `ratios` β/α to compare with the one in use")
	f.Lookup("ratios").DefValue = strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Ratios), "[]"), " ", ",")
	f.Float64Var(&s.MaxRate, "max-rate", s.MaxRate, "the most `requests` sent a second")
	f.DurationVar(&s.MaxTime, "max-time", s.MaxTime, "the longest that the test may take")
	f.DurationVar(&s.Timeout, "timeout", s.Timeout, "when a request is given up")
	f.DurationVar(&s.MaxDelay, "max-delay", s.MaxDelay, "the delay over the no-load p99 up to which an answer is goodput")
	f.StringVar(&s.json, "json", "", "the `file` for the JSON report, or '' for none (default loadtest-TIME.json)")
	f.StringVar(&s.html, "html", "", "the `file` for the HTML report, or '' for none (default loadtest-TIME.html)")
	f.BoolVar(&s.overwrite, "overwrite", false, "replace those files if they exist")
	return s
}

func runLoadtest(ctx context.Context, args, environment []string, stdout, stderr io.Writer) error {
	s := newLoadtestSettings()
	if proceed, err := parseSubcommand(s.flags, args, aboutLoadtest, stdout); !proceed {
		return err
	}
	if err := s.complete(environment); err != nil {
		return err
	}
	files := s.reportFiles()
	if err := errors.Join(s.Check(), s.checkFiles(files)); err != nil {
		return err
	}
	report, err := loadtest.Run(ctx, s.Config, loadtest.NewProgress(stderr, isTerminal(stderr)))
	if report == nil {
		return err
	}
	// The files come first: after Ctrl-C, a pipe on stdout may have no reader.
	var written string
	for _, file := range files {
		saveErr := s.save(file, report)
		if saveErr == nil {
			written += "Wrote " + file.path + "\n"
		}
		err = errors.Join(err, saveErr)
	}
	fmt.Fprintln(stderr)
	err = errors.Join(err, report.WriteText(stdout))
	if written != "" {
		fmt.Fprint(stdout, "\n", written)
	}
	return err
}

// complete fills in what the flags leave out.
func (s *loadtestSettings) complete(environment []string) (err error) {
	for _, entry := range environment {
		if token, found := strings.CutPrefix(entry, variableOf("admin-token")+"="); found && !s.flags.Changed("admin-token") {
			s.AdminToken = token
		}
	}
	s.AdminToken = strings.TrimSpace(s.AdminToken)
	if s.Admin != "" && !strings.Contains(s.Admin, "://") {
		s.Admin = "http://" + s.Admin
	}
	if !s.flags.Changed("method") {
		if s.Method = "GET"; s.flags.Changed("body") {
			s.Method = "POST"
		}
	}
	s.Body = []byte(s.body)
	if path, isFile := strings.CutPrefix(s.body, "@"); isFile {
		if s.Body, err = readBody(path); err != nil {
			return fmt.Errorf("--body: %w", err)
		}
	}
	return nil
}

func readBody(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	body, err := io.ReadAll(io.LimitReader(file, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		return nil, fmt.Errorf("%s is over %d MiB: use a smaller body", path, maxBodyBytes>>20)
	}
	return body, err
}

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

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}
