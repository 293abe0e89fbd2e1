// Command adaptived is a sidecar that tells a service in any language which
// calls to take on, so that it keeps doing useful work when it is overloaded.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/policy"
)

func main() {
	if err := run(untilSignalled(), os.Args[1:], os.Environ(), os.Stdout, os.Stderr); err != nil {
		for line := range strings.SplitSeq(withoutRedisPasswords(err.Error()), "\n") {
			fmt.Fprintln(os.Stderr, "adaptived:", strings.TrimPrefix(line, "adaptive: "))
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, args, environment []string, stdout, stderr io.Writer) error {
	switch {
	case len(args) > 0 && args[0] == "loadtest":
		return runLoadtest(ctx, args[1:], environment, stdout, stderr)
	case len(args) > 0 && args[0] == "demo":
		return runDemo(ctx, args[1:], stdout)
	}
	s := newSettings()
	switch err := s.flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		_, err = io.WriteString(stdout, s.usage())
		return err
	case err != nil:
		return fmt.Errorf("%w (see adaptived --help)", err)
	}
	switch words := s.flags.Args(); {
	case len(words) == 0:
	case words[0] == "check":
		return check(words[1:], stdout)
	case words[0] == "version" && len(words) == 1:
		_, err := fmt.Fprintln(stdout, "adaptived", version(), runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
		return err
	default:
		return fmt.Errorf("unexpected argument %q: the commands, which come first, are check, demo, loadtest and version (see adaptived --help)", strings.Join(words, " "))
	}
	if err := s.readEnvironment(environment); err != nil {
		return err
	}
	return s.blameVariables(serve(ctx, s, stderr))
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func serve(ctx context.Context, s *settings, stderr io.Writer) error {
	// SIGHUP asks for a reload, so it must not end a daemon that has nothing to reload.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	logger, err := s.logger(stderr)
	if err != nil {
		return err
	}
	source, err := s.source()
	if err != nil {
		return err
	}
	options, err := s.limiterOptions()
	if err != nil {
		return err
	}
	store, closeStore, err := s.openStore(logger)
	if err != nil {
		return err
	}
	defer closeStore()
	options = append(options, store...)
	limiter, err := adaptive.New(append(options, adaptive.WithSignals(source), adaptive.WithLogger(logger))...)
	if err != nil {
		return err
	}
	defer limiter.Close()
	if s.policy != "" {
		watcher, err := policy.Watch(limiter, s.policy)
		if err != nil {
			return err
		}
		defer watcher.Close()
	}
	all, err := openServers(s, limiter, logger)
	if err != nil {
		return err
	}
	logger.With(all.addresses...).Info("serving", "mode", limiter.Mode().String(), "watching", limiter.Status().Watching, "version", version())
	if len(s.unknownVariables) > 0 {
		logger.Warn("ignoring variables that match no flag", "names", strings.Join(s.unknownVariables, " "))
	}
	if err := all.run(ctx); err != nil {
		return err
	}
	logger.Info("stopped", "cause", context.Cause(ctx))
	return nil
}
