package law

const (
	// indifference is the expected goodput given up for a higher limit, which
	// rides out bursts and notices sooner that capacity has grown.
	indifference = 0.004
	// Delays vary, so answers begin to be late before the mean one is, and all
	// are taken to be at this share of the allowance.
	allLateAt = 0.9
)

// plan is what the estimator advises.
type plan struct {
	limit, knee int
	// noLoad is the latency below the knee, and delay what is added at the
	// limit, both in seconds.
	noLoad, delay float64
	trials        [sides]trial
}

// utility turns a limit into goodput.
type utility struct {
	allowance float64
	// longest is that of the profile. A slowdown in proportion makes those calls late first.
	longest float64
	// ceiling is the highest limit in question. A knee above it is as good as one at it.
	ceiling int
}

// lateness is the added delay at a concurrency, as a share of the allowance.
func (u utility) lateness(h *hypothesis, concurrency int) float64 {
	late := h.noLoad * (h.growth(concurrency) - 1) / u.allowance
	if shapes[h.shape].power > 0 {
		return late * u.longest
	}
	return late
}

// goodput is the share of capacity that is put to good use at a limit. Below
// the knee slots stand idle; above it throughput may fall and answers come late.
func (u utility) goodput(h *hypothesis, limit int) float64 {
	load := float64(limit) / float64(min(h.knee, u.ceiling))
	if limit <= h.knee {
		return load
	}
	late := u.lateness(h, limit) / allLateAt
	late *= late
	return load / h.growth(limit) * max(0, 1-late*late)
}

func (u utility) expected(hypotheses []hypothesis, limit int) (sum float64) {
	for i := range hypotheses {
		sum += hypotheses[i].weight * u.goodput(&hypotheses[i], limit)
	}
	return sum
}

// newPlan chooses the limit with the highest expected goodput, up to headroom
// times the knee. variance is that of one call, and unseenAbove
// the goodput taken to be lost to capacity that has come unannounced.
func newPlan(likely []hypothesis, knee int, u utility, headroom, variance, unseenAbove float64) plan {
	p := plan{knee: knee}
	highest := max(MinConcurrency, min(knee+1, maxConcurrency), min(int(float64(knee)*headroom), maxConcurrency))
	u.ceiling = highest
	best := 0.0
	for limit := max(MinConcurrency, min(likely[0].knee, knee)); limit <= highest; limit += 1 + limit/64 {
		goodput := u.expected(likely, limit)
		if best = max(best, goodput); goodput >= best-indifference {
			p.limit = limit
		}
	}
	for i := range likely {
		h := &likely[i]
		p.noLoad += h.weight * h.noLoad
		p.delay += h.weight * h.noLoad * (h.growth(p.limit) - 1)
	}
	p.chooseTrials(likely, u, headroom, variance, unseenAbove)
	return p
}
