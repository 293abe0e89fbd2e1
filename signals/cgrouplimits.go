package signals

import (
	"cmp"
	"slices"
)

// cgroupLimits is every limit on a process or a cgroup.
type cgroupLimits struct {
	cpuQuota  cpuQuota
	cpus      cpuSet
	cpuErr    error
	memory    []memoryLimit
	memoryErr error
}

func (s *system) limitsOfCgroup(p cgroupDirs) cgroupLimits {
	c := cgroupLimits{cpus: s.cgroupCPUSet(p.cpuset)}
	c.cpuQuota, c.cpuErr = s.tightestQuota(p.cpu)
	c.memory, c.memoryErr = s.findMemoryLimits(p.memory)
	return c
}

func (s *system) limitsOfProcess(pid int) cgroupLimits {
	p, err := s.cgroupOfProcess(pid)
	if err != nil {
		return cgroupLimits{cpuErr: err, memoryErr: err}
	}
	c := s.limitsOfCgroup(p)
	if affinity := s.affinity(pid); affinity.size() > 0 {
		c.cpus = affinity
	}
	return c
}

// limits returns what the processes under one or more cgroupLimits may use together:
// distinct CPU quotas add up, and a shared one counts once.
func (s *system) limits(all ...cgroupLimits) (cpuLimit, memoryLimits) {
	cpu, memory := s.hostCPULimit(), memoryLimits{}
	cpus, quotas := all[0].cpus, map[string]float64{}
	for _, c := range all {
		cpu.err, memory.err = cmp.Or(cpu.err, c.cpuErr), cmp.Or(memory.err, c.memoryErr)
		cpus = cpus.union(c.cpus)
		quotas[c.cpuQuota.cgroup.path] = cmp.Or(c.cpuQuota.cores, cpu.cores)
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
