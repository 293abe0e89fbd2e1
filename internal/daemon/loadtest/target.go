package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/adaptived/adaptived/internal/workload/loadgen"
)

// httpTarget is the real thing.
type httpTarget struct {
	config    Config
	transport http.RoundTripper
	progress  *Progress
}

func (h httpTarget) play(ctx context.Context, rate float64, count int) ([]sample, error) {
	c := h.config
	samples := make([]sample, count)
	return samples, loadgen.Send(ctx, h.transport, loadgen.Load{
		Request: loadgen.Request{Method: c.Method, URL: c.Target, Header: c.header(), Body: c.Body},
		Count:   count,
		Times:   func(i int) (due, timeout time.Duration) { return dueAt(i, rate), c.Timeout },
		Ended: func(i int, a loadgen.Answer) {
			samples[i] = sample{latency: a.Latency, lag: a.Lag}
			samples[i].outcome, samples[i].detail = classify(a, c.Timeout)
			if samples[i].outcome == overQuota {
				samples[i].quotaRate = statedRate(a.Header)
			}
			h.progress.count(samples[i].outcome)
		},
	})
}

func classify(a loadgen.Answer, timeout time.Duration) (outcome, string) {
	reason := a.Header.Get("Adaptived-Reason")
	switch {
	case errors.Is(a.Err, syscall.EMFILE), errors.Is(a.Err, syscall.EADDRNOTAVAIL):
		return unsent, describeError(a.Err)
	case a.Err != nil && a.Latency >= timeout:
		return timedOut, "no answer in time"
	case a.Err != nil:
		return broken, describeError(a.Err)
	case reason == "rule":
		return overQuota, printable(fmt.Sprintf("%s%.60q", rulePrefix, a.Header.Get("Adaptived-Rule")))
	case reason == "" && a.Status == http.StatusTooManyRequests:
		return overQuota, "HTTP 429"
	// A fallback may come with any status.
	case reason == "overload", reason == "breaker", a.Status == http.StatusServiceUnavailable:
		return shed, "HTTP " + strconv.Itoa(a.Status)
	case a.Status >= http.StatusBadRequest:
		return failed, "HTTP " + strconv.Itoa(a.Status)
	case a.Status >= http.StatusMultipleChoices:
		return succeeded, redirected
	}
	return succeeded, ""
}

// statedRate returns the lowest rate in RateLimit-Policy, or 0 if it states none.
func statedRate(header http.Header) (rate float64) {
	for _, policy := range quotaAndWindow.FindAllStringSubmatch(header.Get("RateLimit-Policy"), -1) {
		count, _ := strconv.ParseFloat(policy[1], 64) // the pattern allows only numbers
		seconds, _ := strconv.ParseFloat(policy[2], 64)
		rate = lowerRate(rate, count/seconds)
	}
	return rate
}

var quotaAndWindow = regexp.MustCompile(`; *q=(\d{1,15}); *w=([1-9]\d{0,14})\b`)

// describeError leaves out a connection's ports, so that like errors read alike.
func describeError(err error) string {
	if errors.Is(err, io.EOF) {
		return "the connection was closed with no answer"
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err
	}
	return printable(fmt.Sprintf("%.200s", err))
}

// printable keeps another program's text from steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
