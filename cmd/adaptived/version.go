package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
)

func runVersion(_ context.Context, in invocation) error {
	const help = `adaptived version prints the version, the Go release that built it, and the platform.
The version ends in +dirty if the checkout had changes, and is (devel) if the build recorded none.

Usage:
  adaptived version
`
	flags := subcommandFlags("version")
	if proceed, err := parseFlags(flags, in.args, help, in.stdout); !proceed {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: adaptived version takes none", flags.Arg(0))
	}
	_, err := fmt.Fprintln(in.stdout, "adaptived", version(), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	return err
}

// version is the one that the go command recorded, from the module or from git.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
