package pace

import (
	"testing"
	"time"
)

func TestPacingBeginsAtASteadyShareOfRefusalsAboveTheTarget(t *testing.T) {
	for callsBetween, want := range map[int]bool{5: true, 50: false} {
		n, begins := noise{}, false
		for range 100 {
			for range callsBetween {
				n.accept()
			}
			begins = begins || !n.excuses(refusal{}, false)
		}
		if begins != want {
			t.Errorf("with %d calls between refusals, that pacing begins is %v", callsBetween, begins)
		}
	}
}

func TestPacingBeginsAtASecondPauseThatComesSoon(t *testing.T) {
	for after, want := range map[time.Duration]bool{2 * time.Second: true, time.Minute: false} {
		var n noise
		first, second := refusedAt(0), refusedAt(after)
		first.wait, second.wait = time.Second, time.Second
		if !n.excuses(first, false) {
			t.Error("pacing begins at the first pause")
		}
		if begins := !n.excuses(second, false); begins != want {
			t.Errorf("with a pause %v after the first, that pacing begins is %v", after, begins)
		}
	}
}

func TestWhichRunsCallForATrial(t *testing.T) {
	const never = 100
	short, long := endedRun{run: run{accepted: 5}}, endedRun{run: run{accepted: callsPerRefusal}}
	for name, c := range map[string]struct {
		noise noise
		ended endedRun
		// kept is the part of the estimate that each run leaves.
		kept float64
		runs int
	}{
		"long":                        {noise{}, long, 1, never},
		"short":                       {noise{}, short, 1, firstStrikes},
		"short, after a failed trial": {noise{failedTrials: 1}, short, 1, 2 * firstStrikes},
		"short, between pauses":       {noise{}, endedRun{run: short.run, paused: true}, 1, never},
		"short and ever slower":       {noise{}, short, 0.9, 1 + firstStrikes/2},
		"short and collapsing":        {noise{failedTrials: mostDoublings}, short, 0.3, 3},
	} {
		runs := 1
		for estimate := 100.0; runs < never && !c.noise.callsForTrial(c.ended, c.ended, estimate); estimate *= c.kept {
			runs++
		}
		if runs != c.runs {
			t.Errorf("%s: a trial begins after %d runs, want %d", name, runs, c.runs)
		}
	}
}
