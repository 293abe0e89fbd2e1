package envoy

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/adapter/reply"
	"github.com/adaptived/adaptived/internal/support/roundup"
)

// respond turns what AllowParts returned into a response, with a status for each of parts.
func (s *service) respond(c *call, d adaptive.Decision, err error, parts []adaptive.Part) *rls.RateLimitResponse {
	// Only a rule refuses one descriptor. Any other refusal applies to them all.
	allRefused := err != nil && !errors.Is(err, adaptive.ErrLimited)
	response := &rls.RateLimitResponse{OverallCode: codeOf(err != nil), Statuses: statusesOf(parts, allRefused)}
	var buffer reply.Buffer
	if err == nil {
		quota, _ := d.Quota()
		response.ResponseHeadersToAdd = headerValues(reply.QuotaHeaders(buffer[:0], quota))
		return response
	}

	refusal, contentType, custom := reply.RefusalOf(d, err), reply.PlainText, s.limiter.RefusalBy(d.Rule)
	if fallback := d.Fallback(); d.Degrade && fallback != nil {
		refusal.Degraded, contentType, response.RawBody = true, cmp.Or(fallback.ContentType, contentType), []byte(fallback.Body)
	} else if errors.Is(err, adaptive.ErrInvalidRequest) {
		response.RawBody = []byte(err.Error() + "\n")
	} else {
		var body string
		refusal.Status = http.StatusTooManyRequests // Envoy's default, whatever the reason
		contentType, body = reply.Body(&refusal, custom, c.entry("accept"))
		response.RawBody = []byte(body)
	}
	first := []header{{"Content-Type", contentType}, {"Cache-Control", "no-store"}}
	if len(response.RawBody) == 0 {
		first = first[1:]
	}
	if custom != nil {
		for name, value := range custom.Headers {
			first = append(first, header{name, value})
		}
	}
	response.ResponseHeadersToAdd = headerValues(reply.RefusalHeaders(buffer[:0], &refusal), first...)
	return response
}

func codeOf(refused bool) rls.RateLimitResponse_Code {
	if refused {
		return rls.RateLimitResponse_OVER_LIMIT
	}
	return rls.RateLimitResponse_OK
}

type header struct{ name, value string }

// headerValues puts first, and then headers, in Envoy's type.
func headerValues(headers reply.Headers, first ...header) []*core.HeaderValue {
	backing := make([]core.HeaderValue, len(first)+headers.Len())
	values := make([]*core.HeaderValue, 0, len(backing))
	add := func(name, value string) {
		next := &backing[len(values)]
		next.Key, next.Value, values = name, value, append(values, next)
	}
	for _, h := range first {
		add(h.name, h.value)
	}
	headers.Each(add)
	return values
}

func statusesOf(parts []adaptive.Part, allRefused bool) []*rls.RateLimitResponse_DescriptorStatus {
	// One allocation serves all the small messages.
	backing := make([]struct {
		status rls.RateLimitResponse_DescriptorStatus
		limit  rls.RateLimitResponse_RateLimit
		reset  durationpb.Duration
	}, len(parts))
	statuses := make([]*rls.RateLimitResponse_DescriptorStatus, len(parts))
	for i := range parts {
		q, r := &parts[i].Quota, &backing[i]
		statuses[i], r.status.Code = &r.status, codeOf(allRefused || parts[i].Limited)
		if q.Rule == "" {
			continue
		}
		setLimit(&r.limit, q)
		// Envoy knows no burst, so a bucket that holds more than its limit is shown as full.
		r.status.CurrentLimit, r.status.LimitRemaining = &r.limit, uint32(min(int64(q.Remaining), int64(r.limit.RequestsPerUnit)))
		if q.Reset != adaptive.Never {
			r.status.DurationUntilReset, r.reset.Seconds = &r.reset, secondsUp(q.Reset)
		}
	}
	return statuses
}

// secondsUp rounds up, because Envoy's headers have no fractions.
func secondsUp(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return roundup.To(time.Second, d)
}

// setLimit states a period as a multiple of the largest unit that divides it.
// A concurrency rule has no unit.
func setLimit(limit *rls.RateLimitResponse_RateLimit, q *adaptive.Quota) {
	// A string that is not UTF-8 would fail the whole answer.
	limit.Name, limit.RequestsPerUnit = strings.ToValidUTF8(q.Rule, "?"), uint32(min(int64(q.Limit), math.MaxUint32))
	if q.Period == 0 {
		return
	}
	if q.Months > 0 {
		setUnit(limit, rls.RateLimitResponse_RateLimit_MONTH, int64(q.Months))
		return
	}
	count, seconds := reply.InWholeSeconds(q.Limit, q.Period)
	limit.RequestsPerUnit = uint32(min(count, math.MaxUint32))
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
			setUnit(limit, u.unit, seconds/u.seconds)
			return
		}
	}
}

func setUnit(limit *rls.RateLimitResponse_RateLimit, unit rls.RateLimitResponse_RateLimit_Unit, multiplier int64) {
	if limit.Unit = unit; multiplier > 1 {
		limit.UnitMultiplier = wrapperspb.UInt32(uint32(multiplier))
	}
}
