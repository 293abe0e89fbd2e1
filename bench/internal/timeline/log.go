package timeline

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/adaptived/adaptived/bench/internal/harness"
)

// Log holds a limiter's statuses in one run. One goroutine adds to it, and it
// is read after that has ended.
type Log struct {
	// Start is when the run began.
	Start   time.Time
	entries []entry
}

type entry struct {
	at   time.Time
	json string
}

// Add notes the present status, unless it is not JSON.
func (l *Log) Add(status string) {
	var line bytes.Buffer
	if json.Compact(&line, []byte(status)) == nil {
		l.entries = append(l.entries, entry{at: time.Now(), json: line.String()})
	}
}

// Poll adds what read returns, once a step, until ctx ends.
func (l *Log) Poll(ctx context.Context, step time.Duration, read func() (string, error)) {
	for ticks := time.Tick(step); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if status, err := read(); err == nil {
			l.Add(status)
		}
	}
}

// PollDaemon is Poll for the daemon with that admin address.
func (l *Log) PollDaemon(ctx context.Context, step time.Duration, admin string) {
	l.Poll(ctx, step, func() (string, error) { return harness.Get(ctx, "http://"+admin+"/status") })
}

// BySteps maps the end of each step to the last status within half a step of it.
func (l *Log) BySteps(step time.Duration) map[time.Duration]string {
	statusAt := make(map[time.Duration]string)
	for _, e := range l.entries {
		statusAt[e.at.Sub(l.Start).Round(step)] = e.json
	}
	return statusAt
}
