// Package harness builds, awaits and queries the programs that benchmarks run.
package harness

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Patience bounds a wait for another program. It is generous, for a loaded machine.
const Patience = 30 * time.Second

// Main runs a command whose flags are parsed, and exits 1 if it fails. A signal
// ends the context, so that the command can stop the programs that it started.
func Main(name string, run func(context.Context) error) {
	log.SetFlags(0)
	if flag.NArg() > 0 {
		log.Fatalf("%s: unexpected argument %q: see -help for the flags", name, flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(name, ": ", err)
	}
}

// Await repeats try until it succeeds. It returns the last error once ctx or Patience ends.
func Await(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

// Get returns the body of a page, and fails unless its status is 200.
func Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s", url, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
