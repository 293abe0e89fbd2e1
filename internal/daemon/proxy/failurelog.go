package proxy

import (
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// failureLogEvery is the least time between two lines about failed calls.
const failureLogEvery = 10 * time.Second

// failureLog says why calls fail, without a line for each.
type failureLog struct {
	logger     *slog.Logger
	unreported atomic.Int64
	warning    rate.Sometimes
}

func (f *failureLog) note(err error) {
	f.unreported.Add(1)
	due := false
	if f.warning.Do(func() { due = true }); due { // Do holds a lock, and the log may block
		f.logger.Warn("the upstream gave no answer", "calls_since_last_line", f.unreported.Swap(0), "error", err)
	}
}
