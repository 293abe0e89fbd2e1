package loadtest

import (
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"time"
)

const (
	redrawEvery = 200 * time.Millisecond
	barWidth    = 20
	lineWidth   = 79
	stepColumns = "%-11s %9s %10s %9s %8s %7s  %s"
)

// Progress writes a line for each step. A terminal also gets one that is redrawn while a step runs.
type Progress struct {
	out      io.Writer
	terminal bool
	headed   bool

	mu     sync.Mutex
	counts Counts

	done    chan struct{}
	drawing sync.WaitGroup
}

// NewProgress returns a Progress for one test.
func NewProgress(out io.Writer, terminal bool) *Progress {
	return &Progress{out: out, terminal: terminal}
}

func (p *Progress) say(line string) { fmt.Fprintln(p.out, strings.TrimRight(line, " ")) }

func (p *Progress) count(f outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.add(f)
}

func (p *Progress) begin(step stepSpec) {
	if !p.headed {
		p.headed = true
		p.say(fmt.Sprintf(stepColumns, "step", "offered/s", "success/s", "p99", "refused", "errors", ""))
	}
	p.counts, p.done = Counts{}, make(chan struct{})
	if p.terminal {
		p.drawing.Go(func() { p.draw(step) })
	}
}

// draw has a goroutine of its own, so that a slow terminal holds up no request.
func (p *Progress) draw(step stepSpec) {
	for start, ticks := time.Now(), time.Tick(redrawEvery); ; {
		p.mu.Lock()
		c := p.counts
		p.mu.Unlock()
		filled := min(barWidth, int(barWidth*time.Since(start)/step.length()))
		fmt.Fprintf(p.out, "\r%-*.*s", lineWidth, lineWidth, fmt.Sprintf("%-11s %9s %s%s %d ok, %d refused, %d errors",
			label(step.stage, step.ratio), figure(step.rate), strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled),
			c.Succeeded, c.refused(), c.errors()))
		select {
		case <-ticks:
		case <-p.done:
			fmt.Fprintf(p.out, "\r%*s\r", lineWidth, "")
			return
		}
	}
}

func (p *Progress) end() {
	close(p.done)
	p.drawing.Wait()
}

func (p *Progress) show(s Step) {
	p.say(fmt.Sprintf(stepColumns, s.Label(), figure(s.Offered), s.Rate(s.Throughput), s.P99, s.RefusedShare(), s.ErrorShare(), s.Remark()))
}

func label(stage Stage, ratio float64) string {
	if stage == trial {
		return fmt.Sprint("β/α = ", ratio)
	}
	return string(stage)
}

// Label names the step in a table.
func (s Step) Label() string { return label(s.Stage, s.Ratio) }

// Rate writes a rate of the step's successes. A request more or less at each edge
// of the window does not set it apart from the rate offered, if all succeeded.
func (s Step) Rate(successes float64) string {
	if s.KeptUp && s.Succeeded == s.total() && math.Abs(successes-s.Offered)*s.window < 2 {
		return figure(s.Offered)
	}
	return figure(successes)
}

// RefusedShare is the percentage of the step's requests that were refused.
func (s Step) RefusedShare() string { return s.share(s.refused()) }

// ErrorShare is the percentage that neither succeeded nor were refused.
func (s Step) ErrorShare() string { return s.share(s.errors()) }

func (s Step) share(count int) string {
	return fmt.Sprintf("%.0f%%", 100*float64(count)/float64(s.total()))
}

// Remark says what is notable of the step, if anything.
func (s Step) Remark() string {
	switch {
	case s.Limit == LimitGenerator:
		return "generator behind"
	case s.Limit == LimitQuota:
		return "over a quota"
	case s.Limit == LimitTarget && s.searches():
		return "overloaded"
	}
	return ""
}
