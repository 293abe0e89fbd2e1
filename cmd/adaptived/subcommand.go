package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// invocation is what a command is given. The arguments follow its name.
type invocation struct {
	args, environment []string
	stdout, stderr    io.Writer
}

type command struct {
	name, arguments, summary string
	run                      func(context.Context, invocation) error
}

func subcommands() []command {
	return []command{
		{"check", "FILE...", "report the mistakes in policy files", runCheck},
		{"loadtest", "[flags]", "find a service's capacity, and α and β", runLoadtest},
		{"demo", "[flags]", "watch it protect a fragile service from a surge", runDemo},
		{"version", "", "print the version; so does --version", runVersion},
		{"help", "[COMMAND]", "print this page, or a command's own", runHelp},
	}
}

// chooseCommand returns the command that args start with, which is the daemon if
// they name none, and that command's arguments.
func chooseCommand(args []string) (command, []string, error) {
	// --version is no flag, or ADAPTIVED_VERSION would set it.
	if len(args) == 0 || strings.HasPrefix(args[0], "-") && args[0] != "--version" {
		return command{run: runDaemon}, args, nil
	}
	all, name := subcommands(), strings.TrimPrefix(args[0], "--")
	i := slices.IndexFunc(all, func(c command) bool { return c.name == name })
	if i >= 0 {
		return all[i], args[1:], nil
	}
	advice := suggest(name, newSettings().flags)
	if advice == "" {
		advice = "; adaptived serves when given no command"
	}
	return command{}, nil, fmt.Errorf("unknown command %q%s (see adaptived --help)", name, advice)
}
