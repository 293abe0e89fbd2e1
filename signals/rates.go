package signals

import (
	"strings"
	"time"
)

const (
	// minInterval is the coarsest kernel tick. A shorter interval holds no information.
	minInterval = 10 * time.Millisecond
	// maxWaitThreads bounds the threads whose waiting is measured, at a file each.
	maxWaitThreads = 1024
)

// within reports whether now is less than d after since. It is false for a clock
// that went back, so that whatever waits on it starts afresh.
func within(since, now time.Time, d time.Duration) bool {
	elapsed := now.Sub(since)
	return !since.IsZero() && elapsed >= 0 && elapsed < d
}

// rereadInterval is how long to leave a set of files alone after reading them all.
// It keeps the cost of a large target constant however often Read is called.
func rereadInterval(files int) time.Duration {
	const free, each = 8, 4 * time.Millisecond
	return time.Duration(max(0, files-free)) * each
}

// cpuRate turns a CPU time counter into cores in use.
type cpuRate struct {
	at         time.Time
	total, own time.Duration
	cores      Value
}

// update returns the rate of total less own. A bad sample leaves the last rate.
func (m *cpuRate) update(now time.Time, total, own time.Duration) Value {
	if within(m.at, now, minInterval) {
		return m.cores
	}
	if !m.at.IsZero() && now.After(m.at) && total >= m.total {
		// The two counters tick apart, so their difference can dip below zero.
		used := max(0, (total-m.total)-(own-m.own))
		m.cores = known(used.Seconds() / now.Sub(m.at).Seconds())
	}
	m.at, m.total, m.own = now, total, own
	return m.cores
}

// runQueueWait measures how many of a set of threads wait for a core, on average.
type runQueueWait struct {
	waited map[int]time.Duration // by thread id
	total  time.Duration
	rate   cpuRate
}

// unread marks a thread with no sample yet. What it waited before does not count.
const unread time.Duration = -1

func (w *runQueueWait) watch(tids []int) {
	if len(tids) > maxWaitThreads {
		tids = nil
	}
	waited := make(map[int]time.Duration, len(tids))
	for _, tid := range tids {
		last, ok := w.waited[tid]
		if !ok {
			last = unread
		}
		waited[tid] = last
	}
	w.waited = waited
}

func (w *runQueueWait) update(sys *system, now time.Time) Value {
	if within(w.rate.at, now, max(minInterval, rereadInterval(len(w.waited)))) {
		return w.rate.cores
	}
	for tid, last := range w.waited {
		waited, ok := sys.runQueueTime(tid)
		if !ok {
			delete(w.waited, tid)
			continue
		}
		if last != unread && waited > last {
			w.total += waited - last
		}
		w.waited[tid] = waited
	}
	if len(w.waited) == 0 {
		w.rate = cpuRate{}
		return Value{}
	}
	return w.rate.update(now, w.total, 0)
}

// runQueueTime is how long a thread has waited for a core in its life.
func (s *system) runQueueTime(tid int) (time.Duration, bool) {
	text, err := s.read(procPath(tid, "schedstat"))
	// Time run, time waited, turns taken: all zero on a kernel that does not count.
	fields := strings.Fields(text)
	if err != nil || len(fields) < 3 || fields[2] == "0" {
		return 0, false
	}
	ns, err := parseCount(fields[1])
	return time.Duration(ns), err == nil
}
