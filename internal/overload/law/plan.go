package law

const (
	// indifference is the expected goodput given up for a higher limit, which
	// rides out bursts and notices sooner that capacity has grown.
	indifference = 0.004
	// Delays vary, so answers begin to be late before the mean one is, and all
	// are taken to be at this share of the allowance.
	allLateAt = 0.9
)

// plan is what the belief advises.
type plan struct {
	limit, knee int
	// noLoad is the latency below the knee, and delay what is added at the
	// limit, both in seconds.
	noLoad, delay float64
	trials        [sides]trial
}

// stakes turn a limit into goodput.
type stakes struct {
	allowance float64
	// longest is that of the profile. A slowdown in proportion makes those calls late first.
	longest float64
	// ceiling is the highest limit in question. A knee above it is as good as one at it.
	ceiling int
}

// lateness is the added delay at level, as a share of the allowance.
func (k stakes) lateness(h *hypothesis, level int) float64 {
	late := h.noLoad * (h.growth(level) - 1) / k.allowance
	if shapes[h.shape].power > 0 {
		return late * k.longest
	}
	return late
}

// goodput is the share of capacity that is put to good use at a limit. Below
// the knee places stand idle; above it throughput may fall and answers come late.
func (k stakes) goodput(h *hypothesis, limit int) float64 {
	load := float64(limit) / float64(min(h.knee, k.ceiling))
	if limit <= h.knee {
		return load
	}
	late := k.lateness(h, limit) / allLateAt
	late *= late
	return load / h.growth(limit) * max(0, 1-late*late)
}

func (k stakes) expected(hypotheses []hypothesis, limit int) (sum float64) {
	for i := range hypotheses {
		sum += hypotheses[i].weight * k.goodput(&hypotheses[i], limit)
	}
	return sum
}

// newPlan chooses the limit with the highest expected goodput, up to headroom
// times the knee. variance is that of one call, and unseenAbove
// the goodput taken to be lost to capacity that has come unannounced.
func newPlan(likely []hypothesis, knee int, k stakes, headroom, variance, unseenAbove float64) plan {
	p := plan{knee: knee}
	highest := max(MinConcurrency, min(knee+1, maxLevel), min(int(float64(knee)*headroom), maxLevel))
	k.ceiling = highest
	best := 0.0
	for limit := max(MinConcurrency, min(likely[0].knee, knee)); limit <= highest; limit += 1 + limit/64 {
		goodput := k.expected(likely, limit)
		if best = max(best, goodput); goodput >= best-indifference {
			p.limit = limit
		}
	}
	for i := range likely {
		h := &likely[i]
		p.noLoad += h.weight * h.noLoad
		p.delay += h.weight * h.noLoad * (h.growth(p.limit) - 1)
	}
	p.chooseTrials(likely, k, headroom, variance, unseenAbove)
	return p
}
