package redisstore

import (
	"crypto/rand"
	"strings"
	"time"
)

// WithScriptClock makes the script read its time from the list at a key, as
// seconds and microseconds. Keys then outlive any test, since they expire in real time.
func WithScriptClock(key string) Option {
	return func(s *settings) {
		s.source = strings.NewReplacer(
			"redis.call('TIME')", "redis.call('HMGET', '"+key+"', 'seconds', 'micros')",
			"GRACE_SECONDS = 1", "GRACE_SECONDS = 3600",
		).Replace(s.source)
	}
}

// WithNodeClock replaces the node's monotonic clock.
func WithNodeClock(elapsed func() time.Duration) Option {
	return func(s *settings) { s.elapsed = elapsed }
}

// WithRefusalLife sets how long a refusal is repeated without asking Redis.
func WithRefusalLife(d time.Duration) Option { return func(s *settings) { s.refusalLife = d } }

// Beat sends a heartbeat now, and waits until it is on its way.
func (s *Store) Beat() {
	if conn := s.conn.Load(); conn != nil {
		for conn.queueHeartbeat(); conn.queued() > 0; {
			time.Sleep(pollEvery)
		}
	}
}

// Die ends s as a crash would: it gives nothing back, and stays on the count of nodes.
func (s *Store) Die() {
	if conn := s.conn.Load(); conn != nil {
		conn.fail(errClosed)
	}
	s.Close()
}

// Clock is the node's estimate of the time by which quotas are counted.
func (s *Store) Clock() time.Time { return s.clockAt(s.elapsed()) }

// SetClock sets that.
func (s *Store) SetClock(now time.Time) { s.setClock(now, s.elapsed()) }

// ReadInBackground puts the client in the mode in which it notices a closed socket by itself,
// as it does once it has had a context with no deadline.
func (s *Store) ReadInBackground() {
	conn := s.conn.Load()
	conn.sender.client.Do(conn.ctx, conn.sender.client.B().Ping().Build())
}

// WithOrigin makes the Store one in a process of its own, with that host name and policy file.
func WithOrigin(host, policyPath string) Option {
	return func(s *settings) {
		s.origin = newOrigin(host, policyPath)
		s.origin.process = rand.Text()
	}
}

// Join looks at the registry now, as a node does twice a second.
func (s *Store) Join() error {
	conn := s.conn.Load()
	return s.join(conn.ctx, conn)
}
