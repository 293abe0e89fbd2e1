package signals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v3/mem"
)

// memoryLimit is a limit, and the cgroup whose use counts against it.
type memoryLimit struct {
	bytes  uint64
	cgroup cgroupDir
}

func (l memoryLimit) same(other memoryLimit) bool {
	return l.bytes == other.bytes && l.cgroup.path == other.cgroup.path
}

// memoryLimits is every limit that can end in a kill or in endless collection.
type memoryLimits struct {
	cgroups []memoryLimit
	goLimit uint64 // zero if there is none
	err     error
}

func (m memoryLimits) String() string {
	if m.err != nil {
		return "memory limit unknown"
	}
	var parts []string
	if len(m.cgroups) > 0 {
		smallest := slices.MinFunc(m.cgroups, func(a, b memoryLimit) int { return cmp.Compare(a.bytes, b.bytes) })
		parts = append(parts, fmt.Sprintf("%d MiB (cgroup limit)", smallest.bytes>>20))
	}
	if m.goLimit > 0 {
		parts = append(parts, fmt.Sprintf("%d MiB (GOMEMLIMIT)", m.goLimit>>20))
	}
	if len(parts) == 0 {
		return "memory against all RAM (host figures)"
	}
	return "memory against " + strings.Join(parts, " and ")
}

// fractions returns the largest share in use of any limit, leaving out own
// bytes, and what that will be at the next collection of the Go heap.
func (m memoryLimits) fractions(sys *system, own uint64, heap goStats) (now, ahead Value, err error) {
	if m.err != nil {
		return Value{}, Value{}, m.err
	}
	count := func(used, usedAhead, limit uint64) {
		share := func(used uint64) float64 { return float64(saturatingSub(used, own)) / float64(max(limit, 1)) }
		now = known(max(now.Value, share(used)))
		if heap.held > 0 {
			ahead = known(max(ahead.Value, share(usedAhead)))
		}
	}
	if m.goLimit > 0 {
		count(heap.needed, heap.needed, m.goLimit)
	} else if len(m.cgroups) == 0 {
		used, total, err := sys.hostMemory()
		if err != nil {
			return Value{}, Value{}, err
		}
		count(used, heap.ahead(used, total), total)
	}
	for _, limit := range m.cgroups {
		used, err := sys.workingSet(limit.cgroup)
		if err != nil {
			return Value{}, Value{}, err
		}
		count(used, heap.ahead(used, limit.bytes), limit.bytes)
	}
	return now, ahead, nil
}

// saturatingSub is a-b, or zero: figures read a moment apart need not agree.
func saturatingSub(a, b uint64) uint64 { return a - min(a, b) }

func (s *system) hostMemory() (used, total uint64, err error) {
	host, err := mem.VirtualMemoryWithContext(s.gopsutil)
	if err != nil {
		return 0, 0, err
	}
	if host.Total == 0 { // how gopsutil reports a file that it could not read
		return 0, 0, errors.New("the host's memory size cannot be read")
	}
	return saturatingSub(host.Total, host.Available), host.Total, nil
}

// isReachable reports whether a limit can be reached before the host's memory runs out.
func (s *system) isReachable(limit uint64) bool {
	if limit >= noLimit {
		return false
	}
	_, total, err := s.hostMemory()
	return err != nil || limit <= total
}

// noLimit is below the numbers near 2^63 by which cgroup v1 and Go say "none".
const noLimit = 1 << 62

// findMemoryLimits lists the limits on n and its ancestors, innermost first. A
// larger one further up still counts, because siblings may have filled it.
func (s *system) findMemoryLimits(n cgroupDir) ([]memoryLimit, error) {
	var limits []memoryLimit
	var top cgroupDir
	smallest := uint64(noLimit)
	for top = range n.upward() {
		bytes, err := s.readMemoryLimit(top)
		if err != nil {
			return nil, err
		}
		if s.isReachable(bytes) {
			limits, smallest = append(limits, memoryLimit{bytes, top}), min(smallest, bytes)
		}
	}
	if top.found() && !top.v2 && !s.isRoot(top) {
		// v1 tells of a limit above the mount point, though not of the use there.
		hidden, err := s.readKeyedCount(top.dir+"/memory.stat", "hierarchical_memory_limit")
		if err == nil && hidden < smallest && s.isReachable(hidden) {
			limits = append(limits, memoryLimit{hidden, top})
		}
	}
	return limits, nil
}

// isRoot reports whether n is the host's root cgroup, and not a container's that
// is mounted in its place.
func (s *system) isRoot(n cgroupDir) bool {
	if n.v2 {
		return !s.exists(n.dir + "/cgroup.type")
	}
	return s.exists(n.dir + "/release_agent")
}

func (s *system) readMemoryLimit(n cgroupDir) (uint64, error) {
	files := []string{"memory.limit_in_bytes"}
	if n.v2 {
		files = []string{"memory.max", "memory.high"} // past high, the kernel stalls the cgroup
	}
	limit := uint64(noLimit)
	for _, file := range files {
		text, err := s.read(n.dir + "/" + file)
		if absent(err) || text == "max" {
			continue
		}
		if err != nil {
			return 0, err
		}
		bytes, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return 0, wrap(n.dir+"/"+file, err)
		}
		limit = min(limit, bytes)
	}
	return limit, nil
}

// workingSet is a cgroup's memory less the cache that the kernel drops first.
func (s *system) workingSet(n cgroupDir) (uint64, error) {
	used, err := s.readCount(n.file("memory.usage_in_bytes", "memory.current"))
	if err != nil {
		return 0, err
	}
	key := "total_inactive_file"
	if n.v2 {
		key = "inactive_file"
	}
	cache, err := s.readKeyedCount(n.dir+"/memory.stat", key)
	return saturatingSub(used, cache), err
}
