// Package contender names the limiters of the overload benchmark. It links none of
// them, so the load generator runs none of their background work.
package contender

import (
	"slices"
	"strconv"
	"strings"
)

// Limiter names one way to guard the service.
type Limiter string

// The limiters, each at its defaults.
const (
	Ours      Limiter = "ours"
	None      Limiter = "none"
	Aegis     Limiter = "aegis"
	GoZero    Limiter = "go-zero"
	Failsafe  Limiter = "failsafe-go"
	Vegas     Limiter = "vegas"
	Gradient2 Limiter = "gradient2"
	// DaemonLease asks the daemon for a lease and reports back when it is done.
	DaemonLease Limiter = "daemon-lease"
	// DaemonWatch only asks the daemon, which watches the service's process.
	DaemonWatch Limiter = "daemon-watch"
	// DaemonProxy has the daemon stand in front of an unguarded service.
	DaemonProxy Limiter = "daemon-proxy"
)

// All returns the limiters in the order that they are run and shown.
func All() []Limiter {
	return []Limiter{Ours, None, Aegis, GoZero, Failsafe, Vegas, Gradient2, DaemonLease, DaemonWatch, DaemonProxy}
}

// Fixed returns N for a limiter named fixed-N: a concurrency limit picked by
// hand, which shows how much a scenario lets any limiter score.
func (l Limiter) Fixed() (limit int, ok bool) {
	number, ok := strings.CutPrefix(string(l), "fixed-")
	limit, err := strconv.Atoi(number)
	return limit, ok && err == nil && limit > 0
}

// Known reports whether l is one of All, or fixed-N.
func (l Limiter) Known() bool {
	_, fixed := l.Fixed()
	return fixed || slices.Contains(All(), l)
}

// UsesDaemon reports whether l needs a daemon beside the service.
func (l Limiter) UsesDaemon() bool { return l == DaemonLease || l == DaemonWatch || l == DaemonProxy }

// Title is l's name in a table or a chart.
func (l Limiter) Title() string {
	switch l {
	case Ours:
		return "adaptived"
	case None:
		return "no limiter"
	case Vegas:
		return "Vegas"
	case Gradient2:
		return "Gradient2"
	}
	return string(l)
}
