package signals

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// unified stands for the cgroup v2 hierarchy where a controller's name is expected.
// It is what /proc/PID/cgroup gives as that hierarchy's controllers.
const unified = ""

// mount is a mounted cgroup hierarchy.
type mount struct {
	root        string // the cgroup that appears at point
	point       string
	controllers []string
}

func parseMounts(mountinfo, under string) []mount {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		before, after, ok := strings.Cut(line, " - cgroup")
		if !ok {
			continue
		}
		fields, kind := strings.Fields(before), strings.Fields(after)
		if len(fields) < 5 || len(kind) == 0 {
			continue
		}
		m := mount{root: unescape.Replace(fields[3]), point: under + unescape.Replace(fields[4])}
		if strings.HasPrefix(after, "2 ") {
			m.controllers = []string{unified}
		} else {
			m.controllers = strings.Split(kind[len(kind)-1], ",")
		}
		mounts = append(mounts, m)
	}
	return mounts
}

// cgroupMounts lists this process's cgroup mounts, which are read only once.
func (s *system) cgroupMounts() ([]mount, error) {
	if !s.haveMounts {
		text, err := s.read("/proc/self/mountinfo")
		if err != nil && !absent(err) {
			return nil, err
		}
		s.mounts, s.haveMounts = parseMounts(text, ""), true
	}
	return s.mounts, nil
}

// cgroupDir is a cgroup's directory in one hierarchy. The zero value is none.
type cgroupDir struct {
	path string // as in /proc/PID/cgroup
	dir  string
	top  string // the mount point: ancestors above it cannot be seen
	v2   bool
}

func (n cgroupDir) found() bool { return n.dir != "" }

// file returns the path of the file that has one name in v1 and another in v2.
func (n cgroupDir) file(v1, v2 string) string {
	if n.v2 {
		return n.dir + "/" + v2
	}
	return n.dir + "/" + v1
}

// upward yields n and then its visible ancestors.
func (n cgroupDir) upward() iter.Seq[cgroupDir] {
	return func(yield func(cgroupDir) bool) {
		for at := n; at.found() && yield(at) && len(at.dir) > len(at.top); {
			at.dir, at.path = path.Dir(at.dir), path.Dir(at.path)
		}
	}
}

// beneath returns the part of p below dir: empty, or starting with a slash.
func beneath(dir, p string) (string, bool) {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(p, "/"), strings.TrimSuffix(dir, "/"))
	return rest, ok && (rest == "" || rest[0] == '/') && !strings.Contains(rest+"/", "/../")
}

// cgroupDirs is a cgroup's directory for each controller.
type cgroupDirs struct {
	cpu, cpuacct, cpuset, memory, pids, unified cgroupDir
}

func (p *cgroupDirs) all() []*cgroupDir {
	return []*cgroupDir{&p.cpu, &p.cpuacct, &p.cpuset, &p.memory, &p.pids, &p.unified}
}

// findCgroup finds the directories of the cgroup whose path in each hierarchy is given
// by paths. A controller that v1 does not hold is looked for in v2.
func (s *system) findCgroup(mounts []mount, paths map[string]string) cgroupDirs {
	find := func(controller string) cgroupDir {
		cgroup, ok := paths[controller]
		if !ok {
			controller = unified
			cgroup, ok = paths[unified]
		}
		for _, m := range mounts {
			if !ok || !slices.Contains(m.controllers, controller) {
				continue
			}
			if rest, inside := beneath(m.root, cgroup); inside && s.exists(m.point+rest+"/.") {
				return cgroupDir{path: cgroup, dir: m.point + rest, top: m.point, v2: controller == unified}
			}
		}
		return cgroupDir{}
	}
	return cgroupDirs{
		cpu: find("cpu"), cpuacct: find("cpuacct"), cpuset: find("cpuset"),
		memory: find("memory"), pids: find("pids"), unified: find(unified),
	}
}

// cgroupOfProcess finds a process's cgroup. It finds none on a system without them.
func (s *system) cgroupOfProcess(pid int) (cgroupDirs, error) {
	text, err := s.read(s.procFile(pid, "cgroup"))
	if absent(err) {
		return cgroupDirs{}, nil
	}
	if err != nil {
		return cgroupDirs{}, err
	}
	paths := map[string]string{}
	for line := range strings.SplitSeq(text, "\n") {
		if fields := strings.SplitN(line, ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				paths[controller] = fields[2]
			}
		}
	}
	mounts, err := s.cgroupMounts()
	p := s.findCgroup(mounts, paths)
	if !p.cpu.found() && !p.memory.found() && pid != s.pid {
		// A sibling container's cgroup is mounted only in that container.
		if text, err := s.read(procPath(pid, "mountinfo")); err == nil {
			p = s.findCgroup(parseMounts(text, procPath(pid, "root")), paths)
		}
	}
	return p, err
}

// procFile is procPath, but right for this process even where /proc belongs to
// another pid namespace.
func (s *system) procFile(pid int, file string) string {
	if pid == s.pid {
		return "/proc/self/" + file
	}
	return procPath(pid, file)
}
