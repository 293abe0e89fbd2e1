package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// scrape holds each series of /metrics, named without the prefix.
type scrape map[string]float64

func (c *callers) scrape() (scrape, error) {
	a, err := c.expect(http.StatusOK, request{method: http.MethodGet, url: "http://" + c.testbed.admin + "/metrics"})
	if err != nil {
		return nil, err
	}
	s := scrape{}
	for line := range strings.Lines(a.body) {
		if line, isSeries := strings.CutPrefix(strings.TrimSpace(line), "adaptived_"); isSeries {
			space := strings.LastIndexByte(line, ' ')
			if s[line[:space]], err = strconv.ParseFloat(line[space+1:], 64); err != nil {
				return nil, fmt.Errorf("/metrics: %w", err)
			}
		}
	}
	return s, nil
}

// sum adds the series of a metric that have all these labels, each given as name="value".
func (s scrape) sum(metric string, labels ...string) (total float64) {
	for series, value := range s {
		name, has, _ := strings.Cut(series, "{")
		if name == metric && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(has, label) }) {
			total += value
		}
	}
	return total
}

func (s scrape) reloads() float64 {
	return s.sum("policy_reloads_total") + s.sum("policy_reload_failures_total")
}

// refused leaves out what observe mode only counted.
func (s scrape) refused(reason string) float64 {
	reason = fmt.Sprintf("reason=%q", reason)
	return s.sum("decisions_total", reason) - s.sum("decisions_total", reason, `result="observe"`)
}
