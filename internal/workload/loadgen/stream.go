package loadgen

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/adaptived/adaptived/internal/workload/model"
)

// longestStream keeps a stream that never ends from holding up the run for ever.
const longestStream = 10 * time.Minute

// stream sends request i, hangs up unless its first event comes before the
// deadline, and otherwise reads it to its end. begun is when that event came, if it did.
func (s *sender) stream(ctx context.Context, i int, deadline time.Time) (a Answer, begun time.Time) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hangUp := time.AfterFunc(time.Until(deadline), cancel)
	defer hangUp.Stop()
	a = s.roundTrip(ctx, i, func(response *http.Response) bool {
		if response.StatusCode != http.StatusOK {
			return discard(response)
		}
		return readEvents(response.Body, func() {
			if inTime := hangUp.Reset(longestStream); inTime {
				begun = time.Now()
			}
		})
	})
	return a, begun
}

// readEvents calls first at the end of the first server-sent event that has data,
// and reports whether the stream ended whole.
func readEvents(body io.Reader, first func()) (whole bool) {
	var begun, hasData, isLast bool
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			hasData, isLast = true, string(bytes.TrimSpace(data)) == model.LastEvent
		} else if hasData && len(lines.Bytes()) == 0 {
			if !begun {
				first()
			}
			begun, hasData, whole = true, false, isLast
		}
	}
	return whole && lines.Err() == nil
}
