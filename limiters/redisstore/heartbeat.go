package redisstore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"time"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// nodeLife is how long a node counts as live after its last heartbeat.
	nodeLife = 3 * time.Second
)

//go:embed heartbeat.lua
var heartbeatSource string

// heartbeat keeps this node on the count, and learns the number of nodes and whose clock to use.
func (s *Store) heartbeat(ctx context.Context, conn *connection) error {
	nodesKey, sent := s.nodesKey(), s.clockAt(s.elapsed()).UnixMilli()
	keys := []string{nodesKey, s.prefix + formatVersion + "epoch:{" + nodesKey + "}"}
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
	if errors.Join(badNodes, badTime, badFlag) != nil {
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
	return nil
}
