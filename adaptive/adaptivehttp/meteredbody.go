package adaptivehttp

import (
	"io"
	"sync"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/tokens"
)

// meteredBody is a response body that settles its call's tokens when it ends.
type meteredBody struct {
	io.ReadCloser
	decision adaptive.Decision
	// mu guards meter, since a body may be closed while it is being read.
	mu    sync.Mutex
	meter *tokens.Meter
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if ended := b.meter.Pass(p[:n]); ended || err != nil {
		settleTokens(b.decision, b.meter, err == io.EOF)
	}
	return n, err
}

func (b *meteredBody) Close() error {
	b.mu.Lock()
	settleTokens(b.decision, b.meter, false)
	b.mu.Unlock()
	return b.ReadCloser.Close()
}

// settleTokens charges an answer that has ended. complete says that it was not broken off.
func settleTokens(d adaptive.Decision, m *tokens.Meter, complete bool) {
	m.End(complete)
	_ = d.SettleTokens(m.Tokens()) // the count is in range
}
