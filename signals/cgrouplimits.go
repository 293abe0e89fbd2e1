package signals

import (
	"cmp"
	"slices"
)

// confinement is every limit on a process or a cgroup.
type confinement struct {
	quota     quota
	cpus      cpuSet
	cpuErr    error
	memory    []memoryLimit
	memoryErr error
}

func (s *system) confineCgroup(p placement) confinement {
	c := confinement{cpus: s.cgroupCPUSet(p.cpuset)}
	c.quota, c.cpuErr = s.tightestQuota(p.cpu)
	c.memory, c.memoryErr = s.findMemoryLimits(p.memory)
	return c
}

func (s *system) confineProcess(pid int) confinement {
	p, err := s.placeProcess(pid)
	if err != nil {
		return confinement{cpuErr: err, memoryErr: err}
	}
	c := s.confineCgroup(p)
	if affinity := s.affinity(pid); affinity.size() > 0 {
		c.cpus = affinity
	}
	return c
}

// limits gives what the holders of one or more confinements may use together:
// distinct quotas add up, and a shared one counts once.
func (s *system) limits(all ...confinement) (allowance, memoryLimits) {
	cpu, memory := s.hostAllowance(), memoryLimits{}
	cpus, quotas := all[0].cpus, map[string]float64{}
	for _, c := range all {
		cpu.err, memory.err = cmp.Or(cpu.err, c.cpuErr), cmp.Or(memory.err, c.memoryErr)
		cpus = cpus.union(c.cpus)
		quotas[c.quota.holder.path] = cmp.Or(c.quota.cores, cpu.cores)
		for _, limit := range c.memory {
			if !slices.ContainsFunc(memory.cgroups, limit.same) {
				memory.cgroups = append(memory.cgroups, limit)
			}
		}
	}
	var total float64
	for _, cores := range quotas {
		total += cores
	}
	cpu.lower(cpus.size(), "CPU set")
	if _, unbounded := quotas[""]; !unbounded && total <= cpu.cores {
		cpu.cores, cpu.origin = total, "cgroup quota"
	}
	return cpu, memory
}
