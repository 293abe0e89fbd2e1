package envoy

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptivehttp"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// usualHeaderBytes holds a refusal's headers, unless the rule's name is long.
const usualHeaderBytes = 384

// respond words what AllowParts returned, with a status for each of parts.
func respond(d adaptive.Decision, err error, parts []adaptive.Part) *rls.RateLimitResponse {
	// A refusal that is no rule's is every descriptor's.
	allRefused := err != nil && !errors.Is(err, adaptive.ErrLimited)
	response := &rls.RateLimitResponse{OverallCode: codeOf(err != nil), Statuses: statusesOf(parts, allRefused)}
	var room [usualHeaderBytes]byte
	lines := room[:0]
	if err == nil {
		quota, _ := d.Quota()
		response.ResponseHeadersToAdd = headersOf(adaptivehttp.AppendQuotaHeaders(lines, quota))
		return response
	}

	refusal, contentType := adaptivehttp.RefusalOf(d, err), "text/plain; charset=utf-8"
	if fallback := d.Fallback(); d.Degrade && fallback != nil {
		refusal.Degraded, contentType, response.RawBody = true, cmp.Or(fallback.ContentType, contentType), []byte(fallback.Body)
	} else if errors.Is(err, adaptive.ErrInvalidRequest) {
		response.RawBody = []byte(err.Error() + "\n")
	}
	if len(response.RawBody) > 0 {
		lines = append(lines, "Content-Type: "+contentType+"\r\n"...)
	}
	response.ResponseHeadersToAdd = headersOf(refusal.AppendHeaders(append(lines, "Cache-Control: no-store\r\n"...)))
	return response
}

func codeOf(refused bool) rls.RateLimitResponse_Code {
	if refused {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}

func headersOf(lines []byte) []*core.HeaderValue {
	text := string(lines)
	values := make([]core.HeaderValue, strings.Count(text, "\n"))
	headers := make([]*core.HeaderValue, 0, len(values))
	for line := range strings.Lines(text) {
		header := &values[len(headers)]
		header.Key, header.Value, _ = strings.Cut(strings.TrimSuffix(line, "\r\n"), ": ")
		headers = append(headers, header)
	}
	return headers
}

func statusesOf(parts []adaptive.Part, allRefused bool) []*rls.RateLimitResponse_DescriptorStatus {
	// One allocation serves all the small messages.
	room := make([]struct {
		status rls.RateLimitResponse_DescriptorStatus
		limit  rls.RateLimitResponse_RateLimit
		reset  durationpb.Duration
	}, len(parts))
	statuses := make([]*rls.RateLimitResponse_DescriptorStatus, len(parts))
	for i := range parts {
		q, r := &parts[i].Quota, &room[i]
		statuses[i], r.status.Code = &r.status, codeOf(allRefused || parts[i].Limited)
		if q.Rule == "" {
			continue
		}
		setLimit(&r.limit, q)
		r.status.CurrentLimit, r.status.LimitRemaining = &r.limit, uint32(min(int64(q.Remaining), math.MaxUint32))
		if q.Reset != adaptive.Never {
			r.status.DurationUntilReset, r.reset.Seconds = &r.reset, secondsUp(q.Reset)
		}
	}
	return statuses
}

// secondsUp serves Envoy's headers, which have no fractions.
func secondsUp(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return roundup.To(time.Second, d)
}

// setLimit states a period as a multiple of the largest unit that divides it.
// Months and years have no fixed length, and a concurrency rule has no unit.
func setLimit(limit *rls.RateLimitResponse_RateLimit, q *adaptive.Quota) {
	// A string that is not UTF-8 would fail the whole answer.
	limit.Name, limit.RequestsPerUnit = strings.ToValidUTF8(q.Rule, "?"), uint32(min(int64(q.Limit), math.MaxUint32))
	if q.Period == 0 {
		return
	}
	seconds := secondsUp(q.Period)
	if q.Period%time.Second != 0 {
		// Restated at no higher a rate, as in the RateLimit headers.
		limit.RequestsPerUnit = uint32(min(float64(q.Limit)*float64(seconds)*float64(time.Second)/float64(q.Period), math.MaxUint32))
	}
	for _, u := range [...]struct {
		unit    rls.RateLimitResponse_RateLimit_Unit
		seconds int64
	}{
		{rls.RateLimitResponse_RateLimit_WEEK, 7 * 86400},
		{rls.RateLimitResponse_RateLimit_DAY, 86400},
		{rls.RateLimitResponse_RateLimit_HOUR, 3600},
		{rls.RateLimitResponse_RateLimit_MINUTE, 60},
		{rls.RateLimitResponse_RateLimit_SECOND, 1},
	} {
		if seconds%u.seconds == 0 {
			if limit.Unit = u.unit; seconds > u.seconds {
				limit.UnitMultiplier = wrapperspb.UInt32(uint32(seconds / u.seconds))
			}
			return
		}
	}
}
