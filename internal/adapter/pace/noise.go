package pace

import (
	"math"
	"time"
)

const (
	// Pacing begins at the third refusal in a row, or nearly so: each accepted call forgives half of one.
	suddenTolerance, suddenAlarm = 0.5, 2.5
	// It also begins once the refusals have run gradualAlarm ahead of the share that a pace would draw anyway.
	gradualTolerance, gradualAlarm = 0.05, 15
	// Noise of a known share passes for a limit about once in callsPerFalseAlarm.
	callsPerFalseAlarm = 10_000
	// A second wait that is asked for within pausesApart times its length is worth a pace,
	// however few the refusals: the two have cost a tenth of the time.
	pausesApart = 10

	// firstStrikes is more than the search for a real limit collects. It doubles with
	// each trial that fails, up to mostDoublings times.
	firstStrikes, mostDoublings = 10, 6
	// An estimate that has fallen deepFall times over gets a trial at once. More strikes would be slow to come at that rate.
	deepFall = 8
	// Noise seldom refuses provingRefusals calls in a row, so that many clear the strikes.
	provingRefusals = 5
	// A run under shortRun calls is well short of what probing aims for.
	shortRun = callsPerRefusal * 2 / 3
	// An estimate under clearFall of the lowest is no error of measurement.
	clearFall = 0.95
	// A trial has passed after trialCalls, by when its rate has grown many times over.
	trialCalls = 100
	// Each alarm leaves oddsKept of the odds, so that noise is forgotten if it has stopped. Under leastOdds it has.
	oddsKept, leastOdds = 0.7, 0.01
)

// noise tells a limit's refusals from those that come whatever the rate.
//
// Under a limit, runs lengthen and the estimate settles. Where they stay short or it keeps
// falling, a trial lets the rate grow through the usual share of refusals. A real limit
// then refuses far more than that, and raises an alarm.
type noise struct {
	// odds is the refusals for each accepted call that no pace prevents, or 0.
	odds    float64
	onTrial bool
	// These count the answers since odds was last set or doubted.
	accepted, refused float64

	// sudden and gradual are CUSUMs of the refusals beyond those that are tolerated.
	sudden, gradual float64
	// askedAt is when the server last asked for a wait, or 0.
	askedAt time.Duration

	strikes, failedTrials int
	// peak and lowest are of the estimates since the first strike.
	peak, lowest float64
}

func (n *noise) known() bool { return n.odds > 0 }

func (n *noise) accept() {
	// Twice the odds leaves room for chance in the long run, and four times in the short.
	n.sudden = max(0, n.sudden-max(suddenTolerance, 4*n.odds))
	n.gradual = max(0, n.gradual-max(gradualTolerance, 2*n.odds))
	if n.accepted++; n.known() && n.accepted >= trialCalls {
		n.odds, n.onTrial = max(leastOdds, n.refused/n.accepted), false
	}
}

// excuses reports whether a refusal should change nothing. expected says that a limit has just been at work.
func (n *noise) excuses(r refusal, expected bool) bool {
	if n.refused++; expected {
		return false
	}
	alarm := suddenAlarm
	if n.known() {
		alarm = math.Log(callsPerFalseAlarm) / math.Log(1+1/n.odds)
	} else if r.wait > 0 {
		again := n.askedAt > 0 && r.at > n.askedAt && r.at < n.askedAt+pausesApart*r.wait
		if n.askedAt = r.now; again {
			return false
		}
	}
	n.sudden, n.gradual = n.sudden+1, n.gradual+1
	if n.sudden < alarm && n.gradual < gradualAlarm {
		return true
	}
	n.sudden, n.gradual, n.accepted, n.refused = 0, 0, 0, 0
	if n.odds *= oddsKept; n.onTrial {
		n.odds, n.onTrial, n.failedTrials = 0, false, n.failedTrials+1
	} else if n.odds < leastOdds {
		n.odds = 0
	}
	return false
}

// callsForTrial takes a run, the one before it, and its estimate. If it starts a trial, the rate should search from peak.
func (n *noise) callsForTrial(before, ended endedRun, estimate float64) bool {
	if n.strikes == 0 || before.refusals >= provingRefusals {
		n.strikes, n.peak, n.lowest = 0, estimate, estimate
	}
	strikes := 0
	// A pause refills a bucket, so the runs between pauses may be short for long under a real limit.
	if ended.accepted < shortRun && !ended.paused {
		strikes++
	}
	if n.peak = max(n.peak, estimate); estimate < n.lowest*clearFall {
		n.lowest = estimate
		strikes++
	}
	if strikes == 0 {
		strikes = -1
	}
	if n.strikes = max(0, n.strikes+strikes); n.strikes < firstStrikes<<min(n.failedTrials, mostDoublings) && estimate > n.peak/deepFall {
		return false
	}
	n.odds = min(max(leastOdds, n.refused/max(1, n.accepted)), 1)
	n.onTrial, n.strikes, n.accepted, n.refused = true, 0, 0, 0
	return true
}
