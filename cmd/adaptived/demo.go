package main

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/daemon/demo"
)

func runDemo(ctx context.Context, in invocation) error {
	c := demo.Config{Dashboard: newSettings().adminListen, Tick: time.Second}
	flags := subcommandFlags("demo")
	flags.BoolVar(&c.Keep, "keep", false, "leave the dashboard up at the end, until Ctrl-C")
	const about = `adaptived demo starts a fragile service on loopback, and surges it without and then with protection.
It needs nothing else, and takes about 35 seconds.

Usage:
  adaptived demo [flags]
`
	if proceed, err := parseSubcommand(flags, in.args, about, in.stdout); !proceed {
		return err
	}
	return demo.Run(ctx, c, in.stdout)
}
