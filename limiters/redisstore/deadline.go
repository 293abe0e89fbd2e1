package redisstore

import (
	"context"
	"time"
)

// deadline makes contexts that end in time. It uses one for many round trips,
// which saves each of them a timer and its allocations.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	at     time.Time
}

// in returns a context that ends after d, or a little sooner. It ends the one before.
func (t *deadline) in(d time.Duration) context.Context {
	if left := time.Until(t.at); left > d || left < d-d/16 {
		if t.cancel != nil {
			t.cancel()
		}
		t.at = time.Now().Add(d)
		t.ctx, t.cancel = context.WithDeadline(context.Background(), t.at)
	}
	return t.ctx
}
