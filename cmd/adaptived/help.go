package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

const examples = `Examples:
  # Serve decisions, and ask for one.
  adaptived
  curl -i 'http://127.0.0.1:7070/allow?resource=/search&key=user-42'

  # Guard a service as it is; its clients call http://127.0.0.1:7072.
  adaptived --upstream http://127.0.0.1:3000

  # Count what a policy would refuse, and refuse nothing.
  adaptived --policy policy.yaml --mode observe

  # Share quotas between the nodes of one service.
  adaptived --policy policy.yaml --redis redis://127.0.0.1:6379 --redis-prefix shop:

  # Read the load of the service's own processes.
  adaptived --watch-process gunicorn
`

func (s *settings) help() string {
	const usage = "  adaptived %-18s %s\n"
	var page strings.Builder
	page.WriteString("adaptived tells a service which calls to take on, so that it survives overload.\n\nUsage:\n")
	fmt.Fprintf(&page, usage, "[flags]", "serve; the dashboard is on --admin-listen")
	for _, c := range subcommands() {
		fmt.Fprintf(&page, usage, c.name+" "+c.arguments, c.summary)
	}
	page.WriteString("\n" + examples)
	for _, group := range s.groups {
		page.WriteString(flagSection(group.Name(), group))
	}
	page.WriteString(`
Each flag can also be set in the environment: --max-qps is ADAPTIVED_MAX_QPS.
A flag beats its variable, and both beat the policy file.
`)
	return page.String()
}

func flagSection(title string, f *pflag.FlagSet) string {
	return "\n" + title + ":\n" + f.FlagUsagesWrapped(110)
}

func runHelp(ctx context.Context, in invocation) error {
	var topic []string
	if len(in.args) > 0 && in.args[0] != "help" {
		topic = in.args[:1]
	}
	c, _, err := chooseCommand(topic)
	if err != nil {
		return err
	}
	in.args = []string{"--help"}
	return c.run(ctx, in)
}
