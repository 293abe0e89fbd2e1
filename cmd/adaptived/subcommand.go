package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"
)

// subcommandFlags is for a command whose flags are not the daemon's.
func subcommandFlags(name string) *pflag.FlagSet {
	f := pflag.NewFlagSet("adaptived "+name, pflag.ContinueOnError)
	f.SortFlags = false
	f.SetOutput(io.Discard)
	return f
}

func parseSubcommand(f *pflag.FlagSet, args []string, about string, stdout io.Writer) (proceed bool, err error) {
	switch err := f.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		_, err = io.WriteString(stdout, about+"\nFlags:\n"+f.FlagUsagesWrapped(110))
		return false, err
	case err != nil:
		return false, fmt.Errorf("%w (see %s --help)", err, f.Name())
	case f.NArg() > 0:
		// It is not quoted: it may be half of a header.
		return false, fmt.Errorf("%s takes only flags: quote a value that has spaces (see %[1]s --help)", f.Name())
	}
	return true, nil
}
