// Command grpc measures the interceptors and the Envoy service over loopback, each
// beside the same server without them, and prints a Markdown table.
//
// Clients and servers are in this one process.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/adaptived/adaptived/bench/internal/turns"
)

func main() {
	plan := turns.FromFlags(100)
	flag.Parse()
	log.SetFlags(0)
	for _, c := range comparisons() {
		if !plan.Includes(c.name) {
			continue
		}
		if err := compare(plan, c); err != nil {
			log.Fatal("grpc: ", err)
		}
	}
	fmt.Print(plan.Markdown())
}

func compare(plan *turns.Plan, c comparison) error {
	var r rig
	defer r.close()
	sides := c.start(&r)
	if r.err != nil {
		return fmt.Errorf("%s: %w", c.name, r.err)
	}
	return plan.Compare(c.name, c.beside, sides)
}
