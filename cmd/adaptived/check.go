package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/policy"
)

func runCheck(_ context.Context, in invocation) error {
	const help = `adaptived check prints each mistake in policy files, with its line, column and likely fix.
It exits 1 if there is one, or a rule that can never match. It also warns of what is likely
to be wrong, such as a plan that no key has.

Usage:
  adaptived check FILE...
`
	flags := subcommandFlags("check")
	if proceed, err := parseFlags(flags, in.args, help, in.stdout); !proceed {
		return err
	}
	return check(flags.Args(), in.stdout, in.stderr)
}

// check writes a line for each good policy file, and returns the mistakes of all the others.
func check(paths []string, stdout, stderr io.Writer) error {
	if len(paths) == 0 {
		return errors.New("check needs a file: adaptived check FILE [FILE ...]")
	}
	var failures []error
	for _, path := range paths {
		p, err := policy.Check(path)
		if err == nil {
			for _, warning := range warnings(&p) {
				fmt.Fprintf(stderr, "adaptived: %s: warning: %s\n", path, warning)
			}
			_, err = fmt.Fprintf(stdout, "%s: ok: %s\n", path, summary(p))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func summary(p adaptive.Policy) string {
	var overrides, shared int
	for _, r := range p.Rules {
		overrides += len(r.Overrides)
		if r.Shared {
			shared++
		}
	}
	parts := []string{counted(len(p.Rules), "rule"), counted(overrides, "override"), counted(len(p.Resources), "resource")}
	if p.Keys != nil {
		parts = append(parts, counted(p.Keys.Len(), "key"))
	}
	if shared > 0 {
		parts = append(parts, "needs --redis for "+counted(shared, "shared rule"))
	}
	return strings.Join(parts, ", ")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
