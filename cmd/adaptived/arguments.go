package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/internal/support/spelling"
)

func newFlagSet(name string) *pflag.FlagSet {
	f := pflag.NewFlagSet(name, pflag.ContinueOnError)
	f.SortFlags = false
	f.SetOutput(io.Discard)
	return f
}

// subcommandFlags is for a command whose flags are not the daemon's.
func subcommandFlags(name string) *pflag.FlagSet { return newFlagSet("adaptived " + name) }

// parseSubcommand is parseFlags for a command that takes only flags.
func parseSubcommand(f *pflag.FlagSet, args []string, about string, stdout io.Writer) (proceed bool, err error) {
	if proceed, err = parseFlags(f, args, about+flagSection("Flags", f), stdout); proceed && f.NArg() > 0 {
		// It is not quoted: it may be half of a header.
		return false, fmt.Errorf("%s takes only flags: quote a value that has spaces (see %[1]s --help)", f.Name())
	}
	return proceed, err
}

// parseFlags prints help if args ask for it, and then the command does not proceed.
func parseFlags(f *pflag.FlagSet, args []string, help string, stdout io.Writer) (proceed bool, err error) {
	if err = f.ParseAll(args, func(flag *pflag.Flag, value string) error { return setOnce(f, flag, value) }); err == nil {
		return true, nil
	}
	if flag := unknownFlag(err, args); flag != "" {
		// The value is left out: it may be a secret.
		flag, _, _ = strings.Cut(flag, "=")
		return false, fmt.Errorf("unknown flag %q%s (see %s --help)", flag, suggest(flag, f), f.Name())
	}
	if errors.Is(err, pflag.ErrHelp) {
		_, err = io.WriteString(stdout, help)
		return false, err
	}
	return false, fmt.Errorf("%w (see %s --help)", err, f.Name())
}

// setOnce refuses a second value for a flag that holds one, where pflag would keep the last.
func setOnce(f *pflag.FlagSet, flag *pflag.Flag, value string) error {
	given, first := flag.Changed, flag.Value.String()
	if err := f.Set(flag.Name, value); err != nil {
		return err
	}
	if _, isList := flag.Value.(pflag.SliceValue); given && !isList && flag.Value.String() != first {
		// The values are left out: they may be secrets.
		return fmt.Errorf("--%s is given twice with different values, and takes only one", flag.Name)
	}
	return nil
}

// unknownFlag returns, as it was typed, the unknown flag that caused err, if one did.
func unknownFlag(err error, args []string) string {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			return "-" + letters
		}
		return "--" + unknown.GetSpecifiedName()
	}
	// pflag reads -html as -h, and so as a call for help.
	i := slices.IndexFunc(args, func(arg string) bool { return arg == "--help" || strings.HasPrefix(arg, "-h") })
	if errors.Is(err, pflag.ErrHelp) && i >= 0 && !slices.Contains([]string{"--help", "-help", "-h"}, args[i]) {
		return args[i]
	}
	return ""
}

// suggest returns a hint that names the flag of f or the command that word is
// a misspelling of, or nothing.
func suggest(word string, f *pflag.FlagSet) string {
	const commandPrefix = "adaptived "
	var flags, commands []string
	f.VisitAll(func(flag *pflag.Flag) { flags = append(flags, "--"+flag.Name) })
	flags = append(flags, "--help")
	for _, c := range subcommands() {
		commands = append(commands, commandPrefix+c.name)
	}
	// Of two that are as near, the first wins.
	names := slices.Concat(commands, flags)
	if strings.HasPrefix(word, "-") {
		names = slices.Concat(flags, commands)
	}
	letters := strings.NewReplacer(commandPrefix, "", "-", "", "_", "")
	i := spelling.Nearest(word, names, func(name string) string { return letters.Replace(strings.ToLower(name)) })
	if i < 0 {
		return ""
	}
	return "; did you mean " + names[i] + "?"
}
