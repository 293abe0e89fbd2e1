package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// nodeLife is how long a node counts as live after its last heartbeat.
	nodeLife = 3 * time.Second
)

//go:embed heartbeat.lua
var heartbeatSource string

// errDataLost starts an outage, so that Redis is sent the backup before it is asked again.
var errDataLost = errors.New("it has lost its data")

// epoch names the life of Redis's data, as a set of nodes has seen it.
type epoch struct{ nodesKey, id string }

// heartbeat keeps this node on the count. It learns the number of nodes, whose clock to use,
// and whether Redis still has its data.
func (s *Store) heartbeat(ctx context.Context, conn *connection) error {
	set, last := s.placement.Load().nodesKey, s.epoch.Load()
	if last != nil && last.nodesKey != set {
		if err := s.leaveCount(ctx, conn.sender.client); err != nil {
			return err
		}
	}
	keys, sent := []string{set, s.prefix + formatVersion + "epoch" + besideKey(set)}, s.clockAt(s.elapsed()).UnixMilli()
	arguments := []string{
		s.script.node, strconv.FormatInt(nodeLife.Milliseconds(), 10), strconv.FormatInt(sent, 10),
		strconv.Itoa(int(flag(!conn.sender.ownClock))), rand.Text()[:8],
	}
	reply, err := s.heartbeatScript.Exec(ctx, conn.sender.client, keys, arguments).ToArray()
	if err != nil {
		return err
	} else if len(reply) != 4 {
		return errBadReply
	}
	nodes, badNodes := reply[0].AsInt64()
	now, badTime := reply[1].AsInt64()
	redisClock, badFlag := reply[2].AsBool()
	id, badID := reply[3].ToString()
	if errors.Join(badNodes, badTime, badFlag, badID) != nil {
		return errBadReply
	}
	if conn.sender.ownClock = !redisClock; conn.sender.ownClock {
		s.clockOffset.Add((now - sent) * int64(time.Millisecond))
	}
	// After an outage the other nodes take a moment to come back.
	if s.elapsed() < conn.nodesKnownAt {
		nodes = max(nodes, s.nodes.Load())
	}
	s.nodes.Store(max(nodes, 1))

	s.epoch.Store(&epoch{set, id})
	switch dialed := conn.sockets.dialed.Swap(false); {
	case last == nil || last.nodesKey != set || last.id == id:
	case dialed:
		s.forgotten.Store(true)
		return errDataLost
	default:
		// Data that goes while the socket stays open was flushed on purpose.
		s.backup.clear()
	}
	return nil
}

// leaveCount takes this node out of the set that it last sent a heartbeat to.
func (s *Store) leaveCount(ctx context.Context, client rueidis.Client) error {
	return client.Do(ctx, client.B().Zrem().Key(s.epoch.Load().nodesKey).Member(s.script.node).Build()).Error()
}
