package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/internal/daemon/loadtest"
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

func runLoadtest(ctx context.Context, in invocation) error {
	s := newLoadtestSettings()
	if proceed, err := parseSubcommand(s.flags, in.args, aboutLoadtest, in.stdout); !proceed {
		return err
	}
	if err := s.complete(in.environment); err != nil {
		return err
	}
	files := s.reportFiles()
	if err := errors.Join(s.Check(), s.checkFiles(files)); err != nil {
		return err
	}
	report, err := loadtest.Run(ctx, s.Config, loadtest.NewProgress(in.stderr, isTerminal(in.stderr)))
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
	fmt.Fprintln(in.stderr)
	err = errors.Join(err, report.WriteText(in.stdout))
	if written != "" {
		fmt.Fprint(in.stdout, "\n", written)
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

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}
