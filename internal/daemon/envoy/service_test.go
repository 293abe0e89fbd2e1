package envoy_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"pgregory.net/rapid"

	"github.com/adaptived/adaptived/adaptive"
)

const usersAndTeams = `
rules:
  - {name: user, match: {labels: {domain: edge, user: "*"}}, per: [labels.user], limit: 3/m, algorithm: fixed_window}
  - {name: team, match: {labels: {team: "*"}}, per: [labels.team], limit: 10/h, algorithm: fixed_window}
`

func user(name string) *common.RateLimitDescriptor { return entries("user", name) }
func team() *common.RateLimitDescriptor            { return entries("team", "red") }

func TestEveryDescriptorIsChargedOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, usersAndTeams)
		for left := 2; left >= 0; left-- {
			says(t, s.ask(team(), entries("other", "x"), user("a")), fmt.Sprintf("OK: OK team %d, OK, OK user %d", left+7, left))
		}
		time.Sleep(20500 * time.Millisecond)
		refused := s.ask(team(), user("a"))
		says(t, refused, "OVER_LIMIT: OK team 7, OVER_LIMIT user 0")
		equal(t, "the team's reset", refused.Statuses[0].GetDurationUntilReset().AsDuration(), 3580*time.Second)
		equal(t, "the user's reset", refused.Statuses[1].GetDurationUntilReset().AsDuration(), 40*time.Second)
		for name, want := range map[string]string{
			"Adaptived-Decision": "refuse", "Adaptived-Reason": "rule", "Adaptived-Rule": "user", "Retry-After": "40",
			"RateLimit": `"user";r=0;t=40`, "RateLimit-Policy": `"user";q=3;w=60`, "Cache-Control": "no-store",
		} {
			equal(t, name, header(refused, name), want)
		}

		allowed := s.ask(team(), user("b"))
		says(t, allowed, "OK: OK team 6, OK user 2")
		equal(t, "RateLimit", header(allowed, "RateLimit"), `"user";r=2;t=40`)
		equal(t, "the number of headers", len(allowed.ResponseHeadersToAdd), 2)
		equal(t, "the calls", s.limiter.Status().Calls.Admitted, 4)
	})
}

func TestTheDomainIsALabelThatNoEntryReplaces(t *testing.T) {
	s := newSite(t, `rules: [{name: closed, match: {labels: {domain: edge}}, limit: 0/s}]`)
	refused := s.ask(entries("domain", "other"))
	says(t, refused, "OVER_LIMIT: OVER_LIMIT closed 0")
	if refused.Statuses[0].DurationUntilReset != nil || header(refused, "Retry-After") != "" {
		t.Errorf("a call that can never pass is told when to retry: %v", refused)
	}
	says(t, s.ask(), "OVER_LIMIT: ")
	says(t, s.ask(entries(), entries("", "x")), "OVER_LIMIT: OVER_LIMIT closed 0, OVER_LIMIT closed 0")
	says(t, s.send(t.Context(), &rls.RateLimitRequest{Descriptors: []*common.RateLimitDescriptor{entries("domain", "edge")}}), "OK: OK")
}

func TestHitsAddend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, usersAndTeams)
		ask := func(hits uint32, descriptors ...*common.RateLimitDescriptor) *rls.RateLimitResponse {
			r := request(descriptors...)
			r.HitsAddend = hits
			return s.send(t.Context(), r)
		}
		says(t, ask(4, team(), hitting(2, user("a"))), "OK: OK team 6, OK user 1")
		says(t, ask(4, team(), hitting(0, user("a"))), "OK: OK team 2, OK user 1")
		says(t, ask(0, user("a")), "OK: OK user 0")
		says(t, ask(0, team(), hitting(0, user("a"))), "OVER_LIMIT: OK team 2, OVER_LIMIT user 0")
		says(t, ask(math.MaxUint32, team()), "OVER_LIMIT: OVER_LIMIT team 2")
		says(t, ask(0, hitting(math.MaxUint64, team()), hitting(1<<63, team())), "OVER_LIMIT: OVER_LIMIT team 2, OVER_LIMIT team 2")
	})
}

func TestEachPeriodIsStatedAtItsTrueRate(t *testing.T) {
	for limit, want := range map[string]string{
		"5/s": "5 in 1 SECOND", "5/m": "5 in 1 MINUTE", "5/h": "5 in 1 HOUR", "5/day": "5 in 1 DAY", "5/168h": "5 in 1 WEEK",
		"1000/10m": "1000 in 10 MINUTE", "7/90s": "7 in 90 SECOND", "5/720h": "5 in 30 DAY", "5/month": "5 in 1 MONTH", "0.5/s": "1 in 2 SECOND",
		"5/100ms": "50 in 1 SECOND", "10/1500ms": "13 in 2 SECOND", "5000000000/s": "4294967295 in 1 SECOND",
		"4, algorithm: concurrency": "4 in 1 UNKNOWN",
	} {
		status := newSite(t, "rules: [{name: r, limit: "+limit+"}]").ask(user("a")).Statuses[0]
		got := status.GetCurrentLimit()
		equal(t, limit, fmt.Sprintf("%d in %d %v", got.RequestsPerUnit, max(got.UnitMultiplier.GetValue(), 1), got.Unit), want)
		if got.RequestsPerUnit == math.MaxUint32 {
			equal(t, "what remains", status.LimitRemaining, math.MaxUint32)
		}
	}
}

func TestEntriesNamedForAFieldSetIt(t *testing.T) {
	s := newSite(t, `
rules:
  - {name: login, match: {resource: [/login, sign//in]}, per: [key], limit: 1/day}
  - {name: batch, match: {priority: low}, limit: 0/s}
  - {name: work, match: {resource: /work/*}, limit: 0/s}
  - {name: label, match: {labels: {key: banned}}, limit: 0/s}
resources:
  - {match: /ping, exempt: true}
  - {match: /report, priority: low}
`)
	login := func(pairs ...string) *common.RateLimitDescriptor {
		return entries(append(pairs, "resource", "/login")...)
	}
	for i, c := range []struct {
		descriptor *common.RateLimitDescriptor
		want       rls.RateLimitResponse_Code
	}{
		{login("remote_address", "192.0.2.1"), ok},
		{login("remote_address", "192.0.2.1", "resource", "//x/../%6cogin?next=/ping"), over},
		{login("remote_address", "192.0.2.1", "resource", "sign//in"), over},
		{login("remote_address", "192.0.2.1", "resource", "/%zz/../login"), over},
		{login("remote_address", "2001:db8::1"), ok},
		{login("remote_address", "2001:db8::2"), over},
		{login("remote_address", "192.0.2.1", "key", "192.0.2.2"), ok},
		{login("remote_address", "192.0.2.2"), ok},
		{entries("key", "banned"), over},
		{entries("priority", "LOW"), over},
		{entries("priority", "unknown"), ok},
		{entries("resource", "/report"), over},
		{entries("resource", "/ping", "priority", "low"), ok},
		{entries("resource", "/work/../ping"), over},
		{entries("resource", "//work/"), over},
		{entries("resource", `/x\..\work\a`), over},
	} {
		equal(t, fmt.Sprint("case ", i+1), s.ask(c.descriptor).OverallCode, c.want)
	}
}

// sendBytes sends what the generated type would not.
func (s *site) sendBytes(wire []byte) (*rls.RateLimitResponse, error) {
	raw, response := new(emptypb.Empty), new(rls.RateLimitResponse)
	raw.ProtoReflect().SetUnknown(wire)
	return response, s.conn.Invoke(s.t.Context(), rls.RateLimitService_ShouldRateLimit_FullMethodName, raw, response)
}

func TestNoValueThatAClientChoosesGetsAnError(t *testing.T) {
	s := newSite(t, `rules: [{name: user, match: {labels: {user: "*"}}, per: [labels.user], limit: 1/day}]`)
	long := strings.Repeat("x", 1<<20)
	for _, value := range []string{long + "a", long + "b", "not text: @@", ""} {
		wire, err := proto.Marshal(request(entries("user", value, "key", value, "resource", "/"+value, "priority", value, long, "x")))
		must(t, err)
		for _, want := range []string{"OK: OK user 0", "OVER_LIMIT: OVER_LIMIT user 0"} {
			response, err := s.sendBytes(bytes.ReplaceAll(wire, []byte("@@"), []byte("\xff\xfe")))
			must(t, err)
			says(t, response, want)
		}
	}
}

func TestADamagedMessageIsAnsweredToo(t *testing.T) {
	s := newSite(t, usersAndTeams)
	whole, err := proto.Marshal(request(hitting(2, entries("user", "a", "team", "red")), team()))
	must(t, err)
	damage := rapid.SliceOfN(rapid.Byte(), 2, 2)
	for seed := range 300 {
		wire, d := slices.Clone(whole), damage.Example(seed)
		wire[int(d[0])%len(wire)] = d[1]
		if proto.Unmarshal(wire, new(emptypb.Empty)) != nil {
			continue // gRPC's own error: this is no protobuf at all
		}
		response, err := s.sendBytes(wire)
		must(t, err)
		var generated rls.RateLimitRequest
		if proto.Unmarshal(wire, &generated) == nil && header(response, "Adaptived-Reason") != "invalid" {
			equal(t, fmt.Sprintf("the statuses for %x", wire), len(response.Statuses), len(generated.Descriptors))
		}
	}
	if s.logged("not a RateLimitRequest") == 0 {
		t.Error("no message was found unreadable")
	}
}

func TestWhatCannotBeDecidedIsRefusedWithTheReason(t *testing.T) {
	crowded := func(n int) *common.RateLimitDescriptor { return entries(slices.Repeat([]string{"k", "v"}, n)...) }
	many := func(n int) []*common.RateLimitDescriptor {
		return slices.Repeat([]*common.RateLimitDescriptor{crowded(31)}, n)
	}
	equal(t, "the largest call", newSite(t, usersAndTeams).ask(many(64)...).OverallCode, ok)

	for reason, descriptors := range map[string][]*common.RateLimitDescriptor{
		"more than 31 entries":     {team(), crowded(32), team()},
		"more than 64 descriptors": append(many(65), team()),
	} {
		s := newSite(t, usersAndTeams)
		response := s.ask(descriptors...)
		equal(t, reason, summary(response), "OVER_LIMIT: OVER_LIMIT"+strings.Repeat(", OVER_LIMIT", len(descriptors)-1))
		equal(t, "Adaptived-Reason", header(response, "Adaptived-Reason"), "invalid")
		equal(t, "Retry-After", header(response, "Retry-After"), "")
		equal(t, "the body has the reason", bytes.Contains(response.RawBody, []byte(reason)), true)
		equal(t, "warnings", s.logged(reason), 1)
		equal(t, "the calls counted as overload", s.limiter.Status().Calls.Shed, 0)
		says(t, s.ask(team()), "OK: OK team 9")

		observing := newSite(t, usersAndTeams, adaptive.WithMode(adaptive.Observe))
		equal(t, reason+" in observe mode", observing.ask(descriptors...).OverallCode, ok)
		equal(t, "warnings in observe mode", observing.logged(reason), 1)
	}
}

func TestOverloadRefusesEveryDescriptorAndChargesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, `
adaptive: {mode: strict, max_qps: 10}
rules: [{name: team, match: {labels: {team: "*"}}, limit: 1000/h}]`)
		for admitted := range 100 {
			if response := s.ask(team(), user("a")); response.OverallCode == over {
				says(t, response, fmt.Sprintf("OVER_LIMIT: OVER_LIMIT team %d, OVER_LIMIT", 1000-admitted))
				equal(t, "Adaptived-Reason", header(response, "Adaptived-Reason"), "overload")
				equal(t, "it has a Retry-After", header(response, "Retry-After") != "", true)
				return
			}
		}
		t.Error("no call was shed")
	})
}

func TestADegradedCallCarriesTheFallback(t *testing.T) {
	s := newSite(t, `
rules: [{name: closed, limit: 0/s, on_limit: degrade}]
resources: [{match: /feed, fallback: {content_type: application/json, body: "[]"}}]`)
	response := s.ask(user("a"), entries("resource", "/feed"))
	equal(t, "the code", response.OverallCode, over)
	equal(t, "the body", string(response.RawBody), "[]")
	equal(t, "Content-Type", header(response, "Content-Type"), "application/json")
	equal(t, "Adaptived-Decision", header(response, "Adaptived-Decision"), "degrade")
	equal(t, "Adaptived-Decision with no fallback", header(s.ask(user("a")), "Adaptived-Decision"), "refuse")
}

func TestAWaitEndsBeforeEnvoysDeadline(t *testing.T) {
	const pace, slots = "limit: 10/s, burst: 1", "limit: 1, algorithm: concurrency"
	for _, c := range []struct {
		limit         string
		timeout, took time.Duration
		want          rls.RateLimitResponse_Code
	}{
		{pace, 200 * time.Millisecond, 100 * time.Millisecond, ok},
		{pace, 110 * time.Millisecond, 0, over},
		{pace, time.Millisecond, 0, over},
		{slots, 20 * time.Millisecond, 15 * time.Millisecond, over},
		{slots, time.Second, 900 * time.Millisecond, over},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, "rules: [{name: r, on_limit: wait, max_wait: 1m, "+c.limit+"}]")
			_, err := s.limiter.Admit(t.Context(), adaptive.Request{})
			must(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			start := time.Now()
			response := s.send(ctx, request(user("a")))
			equal(t, fmt.Sprint(c, ": the wait"), time.Since(start), c.took)
			equal(t, fmt.Sprint(c, ": the code"), response.Statuses[0].Code, c.want)
			equal(t, fmt.Sprint(c, ": it names the rule"), header(response, "Adaptived-Rule") == "r", c.want == over)
		})
	}
}

func TestNoMoreRemainsThanTheLimitShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, `rules: [{name: bucket, limit: 100/s, burst: 200}]`)
		for range 100 {
			says(t, s.ask(user("a")), "OK: OK bucket 100")
		}
		says(t, s.ask(user("a")), "OK: OK bucket 99")
	})
}
