package sim

import (
	"slices"
	"time"
)

// step ends one pass of a Batching backend, in which each call of the batch got a token,
// and begins the next. That first reads the prompts of the calls that have joined.
func (w *run) step(b *backend) {
	batch := b.batch
	b.batch = b.spareBatch[:0]
	for _, r := range batch {
		w.emit(r)
		if r.left -= w.streamOf(r).EventEvery; r.left > 0 && r.begun {
			b.batch = append(b.batch, r)
		} else {
			b.working--
			w.events.push(r.event(answer, w.now))
		}
	}
	b.spareBatch = batch
	w.fillSlots(b)
	if b.stepping = b.working > 0; !b.stepping {
		return
	}
	var reading time.Duration
	for _, r := range b.joining {
		reading += r.Prompt
	}
	b.batch, b.joining = append(b.batch, b.joining...), slices.Delete(b.joining, 0, len(b.joining))
	token := float64(w.streamOf(b.batch[0]).EventEvery) * (1 + b.BatchSlowdown*float64(len(b.batch)-1))
	w.events.push(b.batch[0].event(pass, w.now+reading+time.Duration(token)))
}

// join adds a call to the next pass.
func (w *run) join(b *backend, r *request) {
	r.left, b.joining = r.Work, append(b.joining, r)
	if !b.stepping {
		b.stepping = true
		w.events.push(r.event(pass, w.now))
	}
}
