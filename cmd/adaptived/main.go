// Command adaptived is a sidecar that tells a service in any language which
// calls to take on, so that it keeps doing useful work when it is overloaded.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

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
	c, args, err := chooseCommand(args)
	if err != nil {
		return err
	}
	return c.run(ctx, invocation{args, environment, stdout, stderr})
}

func runDaemon(ctx context.Context, in invocation) error {
	s := newSettings()
	if proceed, err := parseFlags(s.flags, in.args, s.help(), in.stdout); !proceed {
		return err
	}
	if s.flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: a command comes first, and a flag starts with -- (see adaptived --help)", s.flags.Arg(0))
	}
	if err := s.readEnvironment(in.environment); err != nil {
		return err
	}
	return s.nameVariables(serve(ctx, s, in.stderr))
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
	stateFile, err := s.stateFilePath(logger)
	if err != nil {
		return err
	}
	store, closeStore, err := s.openStore(logger)
	if err != nil {
		return err
	}
	defer closeStore()
	options = append(options, store...)
	limiter, err := adaptive.New(append(options, adaptive.WithStateFile(stateFile), adaptive.WithSignals(source), adaptive.WithLogger(logger))...)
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
	if inUse := limiter.StateFile(); inUse != "" {
		all.addresses = append(all.addresses, slog.String("state_file", inUse))
	}
	logger.LogAttrs(ctx, slog.LevelInfo, "serving", append(all.addresses,
		slog.String("mode", limiter.Mode().String()), slog.String("watching", limiter.Status().Watching), slog.String("version", version()))...)
	if len(s.unknownVariables) > 0 {
		logger.Warn("ignoring variables that match no flag", "names", strings.Join(s.unknownVariables, " "))
	}
	if err := all.run(ctx); err != nil {
		return err
	}
	logger.Info("stopped", "cause", context.Cause(ctx))
	return nil
}
