package signals

import (
	"fmt"
	"math/big"
	"math/bits"
	"runtime"
	"strconv"
	"strings"
)

// cpuLimit is how much CPU a target may use.
type cpuLimit struct {
	cores  float64
	origin string
	err    error
}

func (a cpuLimit) String() string {
	if a.err != nil {
		return "CPU allowance unknown"
	}
	unit := "cores"
	if a.cores == 1 {
		unit = "core"
	}
	return fmt.Sprintf("CPU against %.4g %s (%s)", a.cores, unit, a.origin)
}

// lower applies a further bound. Zero is no bound.
func (a *cpuLimit) lower(cores float64, origin string) {
	if cores > 0 && cores < a.cores {
		a.cores, a.origin = cores, origin
	}
}

func (s *system) hostCPULimit() cpuLimit {
	cores := s.readCPUSet("/sys/devices/system/cpu/online").size()
	if cores == 0 {
		cores = float64(runtime.NumCPU())
	}
	return cpuLimit{cores: cores, origin: "host figures"}
}

// cpuQuota is a bound on CPU, and the cgroup that sets it. The zero value is none.
type cpuQuota struct {
	cores  float64
	cgroup cgroupDir
}

// tightestQuota looks at n and its ancestors.
func (s *system) tightestQuota(n cgroupDir) (cpuQuota, error) {
	var tightest cpuQuota
	for at := range n.upward() {
		cores, err := s.readQuota(at)
		if err != nil && !absent(err) {
			return cpuQuota{}, err
		}
		if cores > 0 && (tightest.cores == 0 || cores < tightest.cores) {
			tightest = cpuQuota{cores, at}
		}
	}
	return tightest, nil
}

func (s *system) readQuota(n cgroupDir) (cores float64, err error) {
	file := n.file("cpu.cfs_quota_us", "cpu.max")
	text, err := s.read(file)
	budget, period, _ := strings.Cut(text, " ")
	if err != nil || budget == "max" || budget == "-1" {
		return 0, err
	}
	if !n.v2 {
		if period, err = s.read(n.dir + "/cpu.cfs_period_us"); err != nil {
			return 0, err
		}
	}
	b, budgetErr := parseCount(budget)
	p, periodErr := parseCount(period)
	if budgetErr != nil || periodErr != nil || b == 0 || p == 0 {
		return 0, fmt.Errorf("%s: %q in a period of %q is not a quota", file, budget, period)
	}
	return float64(b) / float64(p), nil
}

// cpuSet has a bit for each CPU. The empty set stands for one that is not known.
type cpuSet struct{ bits *big.Int }

// parseCPUSet parses a list such as "0-3,6".
func parseCPUSet(list string) cpuSet {
	set := new(big.Int)
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil {
			return cpuSet{}
		}
		for cpu := first; cpu <= last; cpu++ {
			set.SetBit(set, int(cpu), 1)
		}
	}
	return cpuSet{set}
}

// union is unknown if either set is.
func (c cpuSet) union(other cpuSet) cpuSet {
	if c.bits == nil || other.bits == nil {
		return cpuSet{}
	}
	return cpuSet{new(big.Int).Or(c.bits, other.bits)}
}

func (c cpuSet) size() float64 {
	if c.bits == nil {
		return 0
	}
	size := 0
	for _, word := range c.bits.Bits() {
		size += bits.OnesCount(uint(word))
	}
	return float64(size)
}

func (s *system) readCPUSet(path string) cpuSet {
	list, _ := s.read(path) // no text is an unknown set
	return parseCPUSet(list)
}

// cgroupCPUSet is the set in force at n, which in v2 may be an ancestor's.
func (s *system) cgroupCPUSet(n cgroupDir) cpuSet {
	for at := range n.upward() {
		if set := s.readCPUSet(at.file("cpuset.effective_cpus", "cpuset.cpus.effective")); set.size() > 0 {
			return set
		}
	}
	return cpuSet{}
}

// affinity is the CPUs that a process may run on. The kernel keeps it within the
// process's cpuset.
func (s *system) affinity(pid int) cpuSet {
	status, _ := s.read(s.procFile(pid, "status")) // no text is an unknown set
	list, _ := valueOf(status, "Cpus_allowed_list:")
	return parseCPUSet(list)
}
