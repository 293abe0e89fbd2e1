package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// This file makes contact with Redis, keeps it, and makes it again.

const (
	beatEvery = 500 * time.Millisecond
	// nodeLife is how long a node counts as live after its last heartbeat.
	nodeLife = 3 * time.Second
	// handover is how long a node goes on deciding alone once Redis is back. Every node
	// has then returned and paid its arrears, so none is offered what another has spent.
	handover = beatEvery * 3 / 2
	// sweepParts makes a round of the known keys take 16 s.
	sweepParts = 32
	// farewell bounds the wait to send the last refunds.
	farewell  = time.Second
	pollEvery = 200 * time.Microsecond
)

//go:embed heartbeat.lua
var heartbeatSource string

var errClosed = errors.New("the store is closed")

// contact is the state of the goroutine that owns the links.
type contact struct {
	*Store
	ticker *time.Ticker
	// members is a Cluster's servers as last known, any of which can describe it.
	members []string
	// failedKey lies on the server of a Cluster that must answer before an outage ends.
	failedKey string
}

// keepContact closes tried after the first attempt.
func (s *Store) keepContact(tried chan struct{}) {
	c := contact{Store: s, ticker: time.NewTicker(beatEvery)}
	defer c.ticker.Stop()
	defer s.setDown(errClosed)
	for first := true; ; first = false {
		if l, err := c.connect(first); err == nil {
			c.use(l, tried)
		} else if s.setDown(err); first {
			c.logOutage()
			close(tried)
		}
		tried = nil
		if !c.tick(nil) {
			return
		}
	}
}

func (c *contact) logOutage() {
	status := c.Status()
	c.logger.Warn("Redis is out of reach, so this node decides alone", "address", status.Address, "nodes", status.Nodes, "error", status.Error)
}

// tick waits for the next beat. It returns false if the store is closed or broken is.
func (c *contact) tick(broken <-chan struct{}) bool {
	select {
	case <-c.closing:
		return false
	case <-broken:
		return false
	case <-c.ticker.C:
		now := c.clockAt(c.elapsed())
		c.known.SweepAt(now, sweepParts)
		c.arrears.sweep(now)
		return true
	}
}

// connect starts from nothing, so that it finds whichever server now has the address or the role.
func (c *contact) connect(first bool) (*link, error) {
	option := c.address.client
	option.InitAddress = slices.Compact(slices.Sorted(slices.Values(slices.Concat(option.InitAddress, c.members))))
	client, err := rueidis.NewClient(option)
	if err != nil {
		return nil, err
	}
	l := newLink(c.Store, client)
	if !first {
		l.newsAt = c.elapsed() + nodeLife
	}
	if err := c.probe(l); err != nil {
		client.Close()
		return nil, err
	}
	return l, nil
}

// probe checks that Redis takes writes and runs the script, and does so in time.
func (c *contact) probe(l *link) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.patience())
	defer cancel()
	if err := c.heartbeat(ctx, l); err != nil {
		return err
	}
	name := c.prefix + formatVersion + "probe"
	if l.exchange.cluster && c.failedKey != "" {
		name += ":{" + c.failedKey + "}"
	}
	e := entry{
		Charge: keytable.Charge{Cost: 1, Role: keytable.Counted},
		terms:  c.terms.of(ratelimit.Spec{Algorithm: ratelimit.FixedWindowAlgorithm, Limit: 1, Period: time.Second}),
		number: 1, rank: 1, periods: 1,
	}
	r := &run{keys: []string{name}, entries: appendEntry(nil, &e, 1, true, 0)}
	r.entries[finalFlag] = 1
	var took time.Duration
	for range strikesAllowed {
		sent := c.elapsed()
		if _, err := c.script.execute(ctx, l.exchange.client, []*run{r}, false); err != nil {
			return err
		}
		if took = c.elapsed() - sent; took <= c.timeout {
			c.setClock(r.reply.now, sent)
			return nil
		}
	}
	return fmt.Errorf("an answer takes %v, and the timeout is %v", took.Round(time.Millisecond/10), c.timeout)
}

// use keeps a link alive until it breaks or the store is closed. tried is nil after an outage.
func (c *contact) use(l *link, tried chan struct{}) {
	var serving sync.WaitGroup
	serving.Go(l.serve)
	opened := (tried != nil || c.handOver(l)) && l.open()
	if opened {
		c.logger.Info("sharing quotas through Redis", "address", c.address.name, "nodes", c.nodes.Load())
	}
	if tried != nil {
		close(tried)
	}
	c.renew(l, 0)
	for opened && c.tick(l.broken) {
		l.beat()
		c.renew(l, renewalEvery)
	}
	select {
	case <-l.broken:
		if opened {
			c.logOutage()
		}
	default:
		c.leave(l)
	}
	client := l.exchange.client
	if l.exchange.cluster {
		c.members = slices.Collect(maps.Keys(client.Nodes()))
	}
	client.Close()
	serving.Wait()
	if l.idle() {
		c.failedKey = l.exchange.failedKey
	}
}

// handOver tells Redis what this node holds and has spent, and gives the others time to.
func (c *contact) handOver(l *link) (done bool) {
	c.renew(l, 0)
	l.beat()
	select {
	case <-c.closing:
	case <-l.broken:
	case <-time.After(handover):
		return true
	}
	return false
}

func (c *contact) renew(l *link, after time.Duration) {
	// A report of places does not depend on the limit.
	t := c.terms.of(ratelimit.Spec{Algorithm: ratelimit.ConcurrencyAlgorithm})
	for ids := range slices.Chunk(c.places.due(c.elapsed(), after), batchEntries) {
		reports := make([]entry, len(ids))
		for i, id := range ids {
			reports[i] = entry{Charge: keytable.Charge{ID: id}, terms: t, key: key{id, true}, number: 1, rank: 1, periods: 1}
		}
		// Callers must not have to queue behind all of them.
		for l.queued() > 1 {
			time.Sleep(pollEvery)
		}
		l.tell(reports...)
	}
}

// leave sends what is queued and the arrears, and takes this node off the count.
func (c *contact) leave(l *link) {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	l.beat()
	for !l.idle() && ctx.Err() == nil {
		time.Sleep(pollEvery)
	}
	l.fail(errClosed)
	client := l.exchange.client
	// If this fails the node drops out after nodeLife.
	client.Do(ctx, client.B().Zrem().Key(c.nodesKey()).Member(c.script.node).Build())
}

func (s *Store) nodesKey() string { return s.prefix + formatVersion + "nodes" }

func (s *Store) heartbeat(ctx context.Context, l *link) error {
	arguments := []string{s.script.node, strconv.FormatInt(nodeLife.Milliseconds(), 10)}
	nodes, err := s.heartbeatScript.Exec(ctx, l.exchange.client, []string{s.nodesKey()}, arguments).AsInt64()
	if err != nil {
		return err
	}
	// After an outage the other nodes take a moment to come back.
	if s.elapsed() < l.newsAt {
		nodes = max(nodes, s.nodes.Load())
	}
	s.nodes.Store(max(nodes, 1))
	return nil
}
