package envoy_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/internal/testkit/redistest"
	"github.com/adaptived/adaptived/limiters/redisstore"
)

// newNode's store is more patient than any test.
func newNode(t *testing.T, redis *redistest.Server) *site {
	store, err := redisstore.Open(redis.URL(), redisstore.WithTimeout(30*time.Second), redisstore.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(store.Close)
	return newSite(t, `
rules:
  - {name: user, match: {labels: {user: "*"}}, per: [labels.user], limit: 2/day, shared: true}
  - {name: team, match: {labels: {team: "*"}}, limit: 10/day, shared: true}
  - {name: node, match: {labels: {node: "*"}}, limit: 2/day}
`, adaptive.WithStore(store))
}

func TestSharedAndLocalRulesAreChargedTogether(t *testing.T) {
	redis := redistest.Start(t)
	first, second, node := newNode(t, redis), newNode(t, redis), entries("node", "x")
	says(t, first.ask(node, team(), user("a")), "OK: OK node 1, OK team 9, OK user 1")
	says(t, second.ask(team(), hitting(0, user("a"))), "OK: OK team 8, OK user 1")
	says(t, second.ask(team(), user("a")), "OK: OK team 7, OK user 0")
	says(t, first.ask(node, team(), user("a")), "OVER_LIMIT: OK node 1, OK team 7, OVER_LIMIT user 0")
	says(t, first.ask(node, hitting(0, user("a"))), "OVER_LIMIT: OK node 1, OVER_LIMIT user 0")
	says(t, first.ask(hitting(2, node), team()), "OVER_LIMIT: OVER_LIMIT node 1, OK")
	says(t, second.ask(team()), "OK: OK team 6")
}

func TestOnlyAGatewaysDeadlineCausesTheDeadlineFallback(t *testing.T) {
	redis := redistest.Start(t)
	l := newNode(t, redis).limiter
	redis.Freeze()
	defer redis.Thaw()
	soon := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	r := adaptive.Request{Labels: []adaptive.Label{{Name: "user", Value: "a"}}}
	_, err := l.Allow(soon(), r)
	equal(t, "a client's own deadline is its error", errors.Is(err, context.DeadlineExceeded), true)
	for _, want := range []error{nil, nil, adaptive.ErrLimited} {
		_, err = l.AllowParts(soon(), adaptive.Request{}, []adaptive.Part{{Request: r}})
		equal(t, "the error", err, want)
	}
}
