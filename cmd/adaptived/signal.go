package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// stopSignal is the cause of a context that a signal ended.
type stopSignal struct{ os.Signal }

func (s stopSignal) Error() string { return s.String() + " signal received" }

// untilSignalled ends at the first SIGINT or SIGTERM. A second one ends the process.
func untilSignalled() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	received := make(chan os.Signal, 1)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-received
		signal.Stop(received)
		cancel(stopSignal{first})
	}()
	return ctx
}
