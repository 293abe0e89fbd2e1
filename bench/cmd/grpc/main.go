// Command grpc measures the interceptors and the Envoy service over loopback, each
// beside the same server without them, and prints a Markdown table.
//
// Clients and servers are in this one process.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/adaptived/adaptived/bench/internal/paired"
)

func main() {
	benchmark := paired.FromFlags(100)
	flag.Parse()
	log.SetFlags(0)
	for _, c := range comparisons() {
		if !benchmark.Includes(c.name) {
			continue
		}
		if err := compare(benchmark, c); err != nil {
			log.Fatal("grpc: ", err)
		}
	}
	fmt.Print(benchmark.Markdown())
}

func compare(benchmark *paired.Benchmark, c comparison) error {
	var bed testbed
	defer bed.close()
	sides := c.start(&bed)
	if bed.err != nil {
		return fmt.Errorf("%s: %w", c.name, bed.err)
	}
	return benchmark.Compare(c.name, c.beside, sides)
}
