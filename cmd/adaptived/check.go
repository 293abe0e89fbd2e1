package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/policy"
)

// gatewayTimeout is the least time that a gateway in deploy/ waits for /auth before it fails open.
const gatewayTimeout = 2 * time.Second

func runCheck(_ context.Context, in invocation) error {
	const help = `adaptived check prints each mistake in policy files, with its line, column and likely fix.
It exits 1 if there is one, or a rule that can never match. It also warns of a max_wait that would outlast a gateway's timeout.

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
			warnOfLongWaits(stderr, path, p)
			_, err = fmt.Fprintf(stdout, "%s: ok: %s\n", path, summary(p))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func warnOfLongWaits(stderr io.Writer, path string, p adaptive.Policy) {
	for _, r := range p.Rules {
		if r.MaxWait >= gatewayTimeout {
			fmt.Fprintf(stderr, "adaptived: %s: warning: rule %q has max_wait %v, and the shipped gateway files and example clients "+
				"let a call through after as little as %v; lower max_wait, or raise your callers' timeouts above it\n", path, r.Name, r.MaxWait, gatewayTimeout)
		}
	}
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
