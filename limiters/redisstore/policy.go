package redisstore

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
	"github.com/adaptived/adaptived/internal/ratelimit/keytable"
)

// sharedPolicy is what the registry needs to know of a policy. A shape is a hash of shared
// rules' ids, algorithms and periods: of what stays the same when a limit is edited.
type sharedPolicy struct {
	fingerprint, shape string
	rules              map[uint64]sharedRule
	// life is the longest that anything spent goes on counting.
	life time.Duration
}

type sharedRule struct {
	shape  string
	limits []ratelimit.Spec
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func newSharedPolicy(from keytable.Policy) *sharedPolicy {
	p := &sharedPolicy{fingerprint: from.Fingerprint, rules: map[uint64]sharedRule{}}
	shapes := map[uint64]string{}
	for id, specs := range from.Limits {
		var rule sharedRule
		counting := map[string]bool{}
		for _, spec := range specs {
			t := newStoredLimit(spec)
			if t.blocks() {
				continue
			}
			rule.limits, counting[fmt.Sprintf("%d/%d", t.Algorithm, t.Period)] = append(rule.limits, t.Spec), true
			// A window lasts a little over its period, and a bucket until its burst is back.
			periods := 1.1 + float64(t.Burst)/float64(max(t.Limit, 1))
			p.life = max(p.life, time.Duration(min(periods*float64(t.Period), float64(2*maxPeriod))))
		}
		rule.shape = digest(fmt.Sprint(slices.Sorted(maps.Keys(counting))))
		p.rules[id], shapes[id] = rule, rule.shape
	}
	p.shape = digest(fmt.Sprint(shapes))
	return p
}

// origin is where a node comes from, which stays the same when its policy is edited.
type origin struct {
	// hash is of the host's name, and the policy's path or else the command line.
	hash string
	// replicated says that the name was a Kubernetes pod's, less its random suffix. Many nodes
	// may then have the origin at once.
	replicated bool
	process    string
}

var (
	// thisProcess tells a second Store in this process from a restart.
	thisProcess = rand.Text()[:8]
	// podSuffix is what a Deployment or a DaemonSet adds to its name. Kubernetes leaves out
	// vowels and the digits that resemble them.
	podSuffix = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz24-9]{6,10})?-[bcdfghjklmnpqrstvwxz24-9]{5}$`)
)

func newOrigin(host, policyPath string) origin {
	o := origin{process: thisProcess, replicated: podSuffix.MatchString(host)}
	if o.replicated {
		host = podSuffix.ReplaceAllString(host, "")
	}
	program := os.Args
	if absolute, err := filepath.Abs(policyPath); policyPath != "" && err == nil {
		program = []string{absolute}
	}
	o.hash = digest(fmt.Sprintf("%q %q", host, program))
	return o
}
