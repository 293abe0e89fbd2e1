// Command pacing measures how well Transport and the gRPC client interceptor find an
// API's hidden limit over loopback, and prints a Markdown table. It needs nginx.
//
// The clients and the model API are in this one process.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/bench/internal/harness"
	"github.com/adaptived/adaptived/bench/internal/table"
	"github.com/adaptived/adaptived/internal/testkit/hiddenlimit"
)

// trial is one run of one client against one API.
type trial struct {
	server  server
	spec    hiddenlimit.Spec
	seconds int
}

func (t trial) length() time.Duration { return time.Duration(t.seconds) * time.Second }

func trials() (all []trial) {
	const work, quickWork, slowWork = 10 * time.Millisecond, time.Millisecond, 50 * time.Millisecond
	bucket := func(rate, burst float64) hiddenlimit.Spec {
		return hiddenlimit.Spec{Kind: hiddenlimit.Bucket, Limit: rate, Burst: burst, Latency: work}
	}
	window := func(rate float64, length time.Duration) hiddenlimit.Spec {
		return hiddenlimit.Spec{Kind: hiddenlimit.Window, Limit: rate, Window: length, Latency: work}
	}
	atOnce := func(calls float64) hiddenlimit.Spec {
		return hiddenlimit.Spec{Kind: hiddenlimit.AtOnce, Limit: calls, Latency: slowWork}
	}
	quick := func(s hiddenlimit.Spec) hiddenlimit.Spec { s.Latency = quickWork; return s }
	then := func(s hiddenlimit.Spec, limit float64) hiddenlimit.Spec { s.Then = limit; return s }
	with := func(s hiddenlimit.Spec, hint hiddenlimit.Hint) hiddenlimit.Spec { s.Hint = hint; return s }
	add := func(s server, seconds int, specs ...hiddenlimit.Spec) {
		for _, spec := range specs {
			spec.Status = s.status
			all = append(all, trial{s, spec, seconds})
		}
	}
	overHTTP, overGRPC := server{"HTTP", 0, startHTTP}, server{"gRPC", 0, startGRPC}
	nginx, nginx429 := server{"nginx", http.StatusServiceUnavailable, startNginx}, server{"nginx", http.StatusTooManyRequests, startNginx}
	add(overHTTP, 60, bucket(5, 5), window(50, 10*time.Second), with(bucket(50, 50), hiddenlimit.RetryAfter), with(window(50, time.Second), hiddenlimit.RetryAfter))
	add(overHTTP, 40, then(bucket(50, 10), 200), then(bucket(200, 10), 50), then(window(100, time.Second), 200), then(atOnce(16), 4))
	add(overHTTP, 8, bucket(50, 5), bucket(50, 50), window(50, time.Second), with(window(50, time.Second), hiddenlimit.RateLimit),
		quick(bucket(5000, 500)), quick(window(5000, time.Second)), atOnce(4))
	add(overGRPC, 8, bucket(50, 5), window(500, time.Second), quick(bucket(5000, 500)), atOnce(4))
	add(nginx429, 8, bucket(50, 5))
	add(nginx, 20, bucket(50, 1), bucket(50, 10), bucket(1000, 100), atOnce(8))
	return all
}

func main() {
	only := flag.String("only", "", "run only the trials whose server and limit contain this `text`")
	together := flag.Int("together", 4, "how many trials run at once")
	flag.Parse()
	harness.Main("pacing", func(ctx context.Context) error { return run(ctx, *only, max(1, *together)) })
}

func run(ctx context.Context, only string, together int) error {
	var rows [][]string
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(together)
	for _, t := range trials() {
		if !strings.Contains(t.server.name+" "+t.spec.String(), only) {
			continue
		}
		row := []string{t.server.name, t.spec.String(), fmt.Sprint(t.seconds, " s"), "", "", ""}
		rows = append(rows, row)
		group.Go(func() error {
			score, err := t.run(ctx)
			copy(row[3:], []string{fmt.Sprintf("%.0f%%", 100*score.Achieved), fmt.Sprintf("%.1f%%", 100*score.Refused), fmt.Sprint(score.Errors)})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Print(table.Markdown(2, []string{"server", "limit", "run", "achieved", "refused", "local errors"}, rows))
	return nil
}

func (t trial) run(ctx context.Context) (hiddenlimit.Score, error) {
	l, err := adaptive.New(adaptive.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return hiddenlimit.Score{}, err
	}
	defer l.Close()
	call, stop, err := t.server.start(ctx, t, l)
	if err != nil {
		return hiddenlimit.Score{}, err
	}
	defer stop()
	return hiddenlimit.Drive(ctx, t.spec, t.length(), call), ctx.Err()
}
