package redistest

import (
	"strconv"
	"strings"
	"testing"
)

// Follow makes s a replica of primary, and waits until it has caught up.
func (s *Server) Follow(primary *Server) {
	s.t.Helper()
	s.Do("REPLICAOF", "127.0.0.1", port(primary.Addr))
	s.CatchUp(primary)
}

// CatchUp waits until the replica s has all that primary has now.
func (s *Server) CatchUp(primary *Server) {
	s.t.Helper()
	Eventually(s.t, "the replica is connected", func() bool { return s.info("master_link_status") == "up" })
	written, _ := strconv.Atoi(primary.info("master_repl_offset"))
	Eventually(s.t, "the replica has caught up", func() bool {
		read, _ := strconv.Atoi(s.info("slave_repl_offset"))
		return read >= written
	})
}

func (s *Server) info(field string) string {
	s.t.Helper()
	_, rest, _ := strings.Cut(s.Do("INFO", "replication"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// SentinelSet is a primary and a replica, watched by one Sentinel.
type SentinelSet struct{ Primary, Replica, Sentinel *Server }

// StartSentinel returns a set that is ready to fail over.
func StartSentinel(t testing.TB) SentinelSet {
	t.Helper()
	set := SentinelSet{Primary: Start(t), Replica: Start(t)}
	set.Replica.Follow(set.Primary)
	set.Sentinel = start(t, []string{"--sentinel"}, []string{
		"sentinel monitor main 127.0.0.1 " + port(set.Primary.Addr) + " 1",
		"sentinel down-after-milliseconds main 600000",
		"sentinel failover-timeout main 3000",
	})
	// Sentinel would otherwise do nothing for 30 s after the machine has paused for two.
	set.Sentinel.Do("SENTINEL", "DEBUG", "TILT-TRIGGER", "600000")
	Eventually(t, "Sentinel knows the replica", func() bool {
		return strings.Contains(set.Sentinel.Do("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
	})
	return set
}

// FailOver kills the primary once the replica has caught up, and calls meanwhile. Only
// then is Sentinel quick to give up on a server, so a loaded machine causes no failover.
func (s SentinelSet) FailOver(meanwhile func()) {
	s.Primary.t.Helper()
	s.Replica.CatchUp(s.Primary)
	s.Primary.Kill()
	meanwhile()
	s.Sentinel.Do("SENTINEL", "SET", "main", "down-after-milliseconds", "1500")
}

// URL names the set through its Sentinel.
func (s SentinelSet) URL() string { return s.Sentinel.URL() + "?master_set=main" }

// StartCluster returns the three primaries of a Cluster that is ready for use.
func StartCluster(t testing.TB, settings ...string) []*Server {
	t.Helper()
	return startCluster(t, 3, settings)
}

// StartSharded returns a server that does not say it is a Cluster, and yet refuses a
// command whose keys lie in different hash slots.
func StartSharded(t testing.TB) *Server {
	t.Helper()
	s := startCluster(t, 1, nil)[0]
	s.Do("ACL", "SETUSER", "default", "-cluster")
	return s
}

func startCluster(t testing.TB, primaries int, settings []string) []*Server {
	t.Helper()
	const hashSlots = 16384
	servers := make([]*Server, primaries)
	for i := range servers {
		s := Start(t, append([]string{"cluster-enabled yes", "cluster-port PORT"}, settings...)...)
		s.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*hashSlots/len(servers)), strconv.Itoa((i+1)*hashSlots/len(servers)-1))
		s.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		bus := strings.TrimPrefix(s.Do("CONFIG", "GET", "cluster-port"), "cluster-port\n")
		for _, earlier := range servers[:i] {
			earlier.Do("CLUSTER", "MEET", "127.0.0.1", port(s.Addr), bus)
		}
		servers[i] = s
	}
	for _, s := range servers {
		Eventually(t, "the Cluster has formed", func() bool { return strings.Contains(s.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	}
	return servers
}
