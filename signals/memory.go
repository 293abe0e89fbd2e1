package signals

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/mem"
)

// memoryLimit is a limit, and the cgroup whose use counts against it. With no
// cgroup it stands for the host's memory.
type memoryLimit struct {
	bytes  uint64
	cgroup cgroupDir
	// shared says that the cgroup is an ancestor of the target's, so others may fill it.
	shared bool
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
		return "memory against RAM (host figures)"
	}
	return "memory against " + strings.Join(parts, " and ")
}

// fractions returns the largest share that the target holds of any limit, and what
// that will be at the next collection of the Go heap. targetBytes is called only
// for a limit that others share.
func (m memoryLimits) fractions(sys *system, u usage, targetBytes func() (uint64, error)) (now, ahead Value, err error) {
	if m.err != nil {
		return Value{}, Value{}, m.err
	}
	count := func(held, heldAhead, limit uint64) {
		share := func(held uint64) float64 { return float64(saturatingSub(held, u.ownMemory)) / float64(max(limit, 1)) }
		now = known(max(now.Value, share(held)))
		if u.runtime.held > 0 {
			ahead = known(max(ahead.Value, share(heldAhead)))
		}
	}
	if m.goLimit > 0 {
		count(u.runtime.needed, u.runtime.needed, m.goLimit)
	}
	limits := m.cgroups
	if len(limits) == 0 && m.goLimit == 0 {
		limits = []memoryLimit{{shared: true}}
	}
	for _, l := range limits {
		held, limit, err := l.read(sys, targetBytes)
		if err != nil {
			return Value{}, Value{}, err
		}
		count(held, u.runtime.ahead(held, limit), limit)
	}
	return now, ahead, nil
}

// read returns what the target holds under this limit, and the most that it can.
func (l memoryLimit) read(sys *system, targetBytes func() (uint64, error)) (held, limit uint64, err error) {
	var used uint64
	if limit = l.bytes; l.cgroup.found() {
		used, err = sys.workingSet(l.cgroup)
	} else {
		used, limit, err = sys.hostMemory()
	}
	if err != nil || !l.shared {
		return used, limit, err
	}
	held, err = targetBytes()
	held = min(held, used)
	// What others hold is not there for the target. But once they hold over half, a
	// shortage is more their doing than the target's, and must not show as its load.
	return held, limit - min(used-held, limit/2), err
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
// larger one further up still counts, because siblings may leave less of it.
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
			limits, smallest = append(limits, memoryLimit{bytes, top, top != n}), min(smallest, bytes)
		}
	}
	if top.found() && !top.v2 && !s.isRoot(top) {
		// v1 tells of a limit above the mount point, though not of the use there.
		hidden, err := s.readKeyedCount(top.dir+"/memory.stat", "hierarchical_memory_limit")
		if err == nil && hidden < smallest && s.isReachable(hidden) {
			limits = append(limits, memoryLimit{hidden, top, top != n})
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

// workingSet is a cgroup's memory less the cache that the kernel reclaims before
// it kills, as in the host's MemAvailable. The two lists of file pages hold mapped
// and dirty ones too, but not locked pages, shared memory or tmpfs.
func (s *system) workingSet(n cgroupDir) (uint64, error) {
	used, err := s.readCount(n.file("memory.usage_in_bytes", "memory.current"))
	if err != nil {
		return 0, err
	}
	keys := []string{"total_inactive_file", "total_active_file"}
	if n.v2 {
		keys = []string{"inactive_file", "active_file", "slab_reclaimable"}
	}
	cache, err := s.readKeyedCount(n.dir+"/memory.stat", keys...)
	return saturatingSub(used, cache), err
}

// allMemory is what a target holds if everything on the host is part of it.
const allMemory = math.MaxUint64

// processMemory adds up what a set of processes hold.
type processMemory struct {
	pids  []int
	bytes uint64
	at    time.Time
}

func (m *processMemory) watch(members []processInfo) {
	*m = processMemory{pids: m.pids[:0]}
	for _, p := range members {
		m.pids = append(m.pids, p.pid)
	}
}

func (m *processMemory) read(procs processLister, now time.Time) uint64 {
	if within(m.at, now, rereadInterval(len(m.pids))) {
		return m.bytes
	}
	m.bytes, m.at = 0, now
	for _, pid := range m.pids {
		m.bytes += procs.memory(pid)
	}
	return m.bytes
}
