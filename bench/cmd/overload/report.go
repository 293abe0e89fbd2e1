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

// setting says how the runs were played. Runs that share the cores can slow each other, so it owns up to them.
func (r *report) setting() string {
	shared, most := 0, 1
	for _, x := range r.Results {
		if x.Parallel > 1 {
			shared, most = shared+1, max(most, x.Parallel)
		}
	}
	text := fmt.Sprintf("Every limiter at its defaults, one run each over loopback HTTP (%v).", r.Conditions)
	if shared > 0 {
		text += fmt.Sprintf(" %d of the %d runs were played up to %d at a time.", shared, len(r.Results), most)
	}
	return text
}
