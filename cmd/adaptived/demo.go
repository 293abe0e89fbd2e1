package main

import (
	"context"
	"time"

	"github.com/adaptived/adaptived/internal/daemon/demo"
)

func runDemo(ctx context.Context, in invocation) error {
	c := demo.Config{Tick: time.Second}
	flags := subcommandFlags("demo")
	address := flags.String("admin-listen", newSettings().adminListen, "the dashboard's `address`; if the default is taken, another port is used")
	flags.BoolVar(&c.Keep, "keep", false, "leave the dashboard up at the end, until Ctrl-C")
	const about = `adaptived demo starts a fragile service on loopback, and surges it without and then with protection.
It needs nothing else, and takes about 35 seconds.

Usage:
  adaptived demo [flags]
`
	if proceed, err := parseSubcommand(flags, in.args, about, in.stdout); !proceed {
		return err
	}
	dashboard, err := listen("admin-listen", *address)
	if err != nil && !flags.Changed("admin-listen") {
		dashboard, err = listen("admin-listen", "127.0.0.1:0")
	}
	if err != nil {
		return err
	}
	defer dashboard.Close()
	c.Dashboard = dashboard
	return demo.Run(ctx, c, in.stdout)
}
