package adaptivehttp

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
)

// CostHeader is the header or trailer in which a handler says what its request really cost, as
// in [adaptive.Decision.Settle]. [Handler] keeps it from the client.
const CostHeader = "Adaptived-Cost"

// settleByHeader takes the cost out of the answer's headers or trailers, if it is there.
func (rw *responseWriter) settleByHeader(name string) {
	lines := rw.header[name]
	if lines == nil {
		return
	}
	delete(rw.header, name)
	for _, line := range lines {
		if cost, err := strconv.Atoi(strings.TrimSpace(line)); err != nil || rw.decision.Settle(cost) != nil {
			rw.handler.costWarning.Do(func() {
				rw.handler.limiter.Logger().Warn("an answer's "+CostHeader+" is not a whole number from 0 to "+strconv.Itoa(adaptive.MaxCost)+", so the estimate stands",
					"value", line[:min(len(line), 40)])
			})
		}
	}
}

// beforeHeaders is called before any headers are sent. The call is settled first, since its
// client may call again as soon as it has them.
func (rw *responseWriter) beforeHeaders(status int) {
	if rw.settleByHeader(CostHeader); rw.header["Trailer"] != nil {
		hideCostTrailer(rw.header)
	}
	if !isFinal(status) {
		return
	}
	// The 200 of a gRPC answer says nothing of how the call ended.
	if !rw.isGRPC {
		rw.decision.SetStatus(status)
	}
	if rw.meter != nil {
		rw.meter.Answer(status, rw.header)
	}
}

func hideCostTrailer(header http.Header) {
	isCost := func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), CostHeader) }
	names := strings.Split(strings.Join(header["Trailer"], ","), ",")
	if others := slices.DeleteFunc(slices.Clone(names), isCost); len(others) == 0 {
		header.Del("Trailer")
	} else if len(others) < len(names) {
		header.Set("Trailer", strings.Join(others, ","))
	}
}

// beforeBody is called before a part of the body is sent.
func (rw *responseWriter) beforeBody(part []byte) {
	if rw.status == 0 {
		rw.beforeHeaders(http.StatusOK)
	}
	if rw.meter != nil && rw.meter.Pass(part) {
		settleTokens(rw.decision, rw.meter, true)
	}
}

// settle is called when the handler has returned. complete says that its client was still there.
func (rw *responseWriter) settle(complete bool) {
	if rw.status == 0 && complete {
		rw.beforeHeaders(http.StatusOK)
	}
	if len(rw.header) > 0 {
		rw.settleByHeader(CostHeader)
		rw.settleByHeader(http.TrailerPrefix + CostHeader)
	}
	if rw.meter != nil {
		settleTokens(rw.decision, rw.meter, complete)
	}
}
