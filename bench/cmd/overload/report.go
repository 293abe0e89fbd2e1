package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/adaptived/adaptived/bench/internal/contender"
	"github.com/adaptived/adaptived/internal/workload/scenario"
)

const (
	resultsFile = "overload.json"
	tableFile   = "overload.md"
	chartFile   = "overload.svg"
)

// conditions are what runs must have in common to share a table.
type conditions struct {
	Seed     uint64        `json:"seed"`
	MaxPhase time.Duration `json:"max_phase_ns"`
	Cores    int           `json:"cores"`
}

func (c conditions) String() string {
	text := fmt.Sprintf("%d cores, seed %d", c.Cores, c.Seed)
	if c.MaxPhase > 0 {
		text += fmt.Sprintf(", phases cut to %v", c.MaxPhase)
	}
	return text
}

// report holds the latest result of each scenario and limiter.
type report struct {
	Conditions conditions `json:"conditions"`
	Results    []result   `json:"results"`
}

// openReport returns the report that o's runs add to.
func openReport(o options) (*report, error) {
	fresh := &report{Conditions: conditions{Seed: o.seed, MaxPhase: o.maxPhase, Cores: runtime.NumCPU()}}
	if o.out == "" {
		return fresh, nil
	}
	saved, err := loadReport(o.out)
	if errors.Is(err, fs.ErrNotExist) {
		return fresh, os.MkdirAll(o.out, 0o755)
	}
	if err == nil && saved.Conditions != fresh.Conditions {
		err = fmt.Errorf("-out is %q, whose results are for %v, not %v: remove its %s or give another folder", o.out, saved.Conditions, fresh.Conditions, resultsFile)
	}
	return saved, err
}

func loadReport(folder string) (*report, error) {
	path := filepath.Join(folder, resultsFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := new(report)
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (r *report) save(folder string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		replaceFile(filepath.Join(folder, resultsFile), string(data)+"\n"),
		replaceFile(filepath.Join(folder, tableFile), r.markdown()),
		replaceFile(filepath.Join(folder, chartFile), r.chart()),
	)
}

// replaceFile leaves the old content or the new, however the command ends.
func replaceFile(path, content string) error {
	if err := os.WriteFile(path+".new", []byte(content), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (r *report) add(latest result) {
	r.Results = append(slices.DeleteFunc(r.Results, func(old result) bool {
		return old.Scenario == latest.Scenario && old.Limiter == latest.Limiter
	}), latest)
}

func (r *report) find(name string, l contender.Limiter) (result, bool) {
	for _, found := range r.Results {
		if found.Scenario == name && found.Limiter == l {
			return found, true
		}
	}
	return result{}, false
}

// grid returns the rows and columns of the comparison. It leaves out the
// daemon, which plays only a few scenarios, those that only a few limiters play, and the sites.
func (r *report) grid() (rows []scenario.Scenario, columns []contender.Limiter) {
	compared := slices.DeleteFunc(slices.Clone(r.Results), func(x result) bool {
		s, _ := scenario.Named(x.Scenario)
		return x.Limiter.UsesDaemon() || s.ProtectedTarget > 0 || s.IsSite()
	})
	rows = slices.DeleteFunc(scenario.Table(), func(s scenario.Scenario) bool {
		return !slices.ContainsFunc(compared, func(x result) bool { return x.Scenario == s.Name })
	})
	columns = slices.DeleteFunc(contender.All(), func(l contender.Limiter) bool {
		return !slices.ContainsFunc(compared, func(x result) bool { return x.Limiter == l })
	})
	for _, x := range compared {
		if !slices.Contains(columns, x.Limiter) {
			columns = append(columns, x.Limiter)
		}
	}
	return rows, columns
}

// line is a row of the comparison. It lacks the limiters that have no figure.
type line struct {
	name    string
	goodput map[contender.Limiter]float64
}

// lines returns a line for each scenario, and lines for the worst and the mean
// of the limiters that played them all.
func (r *report) lines() (scenarios, totals []line) {
	rows, columns := r.grid()
	for _, s := range rows {
		scenarios = append(scenarios, line{s.Name, map[contender.Limiter]float64{}})
	}
	worst, mean := line{"worst", map[contender.Limiter]float64{}}, line{"mean", map[contender.Limiter]float64{}}
	for _, l := range columns {
		var scores []float64
		var sum float64
		for _, row := range scenarios {
			if found, ok := r.find(row.name, l); ok {
				row.goodput[l] = found.Goodput
				scores, sum = append(scores, found.Goodput), sum+found.Goodput
			}
		}
		if len(scores) > 0 && len(scores) == len(rows) {
			worst.goodput[l], mean.goodput[l] = slices.Min(scores), sum/float64(len(scores))
		}
	}
	return scenarios, []line{worst, mean}
}
