package keytable

import (
	"context"
	"fmt"
	"time"

	"github.com/adaptived/adaptived/internal/ratelimit"
)

// Charge is one cost against one quota.
type Charge struct {
	Limit *Limit
	// ID names the account. The charges of one call have different IDs.
	ID ID
	// Group is the id under which a [Store] keeps the charge. Neighbouring charges
	// with one Group and KeyHash are the periods of one rule. A [Table] ignores it.
	Group uint64
	Cost  int
	// Margin is a part of Cost that needs no room. It puts the quota in debt if it has none.
	Margin int
	// Ahead is the cost of the calls that queue for this quota before this one.
	// If there is any the charge is refused, with a RetryAfter that allows for them.
	Ahead    int
	Role     Role
	OnOutage OnOutage
	// DeadlineFallback says that the call's deadline is a gateway's and not its client's
	// choice, so a [Store] that misses it answers by OnOutage.
	DeadlineFallback bool
	// DryRun says that the charge needs room like any other, but is never made.
	DryRun bool
	// Origin may be set for a [Table], if the counter is new.
	Origin *Origin

	// The rest is set by Take.

	// Result is the quota's own answer. If the call as a whole is refused, OK
	// means only that the charge had room, and Remaining is as if it were made.
	Result ratelimit.Result
	// Reset is the time until the whole quota is back, if nothing more is
	// taken. It is Unknown for concurrency, and Never if nothing refills. Take
	// sets it only for a charge that is Made or has no room.
	Reset time.Duration
	// Made says that the cost was taken, and so can be refunded.
	Made bool
	// Overflowed says that a [Table] had no room for the key, and answered from the counter's
	// overflow account.
	Overflowed bool
	// Receipt is what the store that made the charge needs in order to refund it.
	Receipt Receipt

	// cell is where a Table found the account, or -1.
	cell int
	// earlierCost is the cost of the call's earlier charges to the same overflow account.
	earlierCost int
	// inherited is the account that the key would get from Origin, in a peek.
	inherited *account
}

// Need is the room that c needs.
func (c *Charge) Need() int { return c.Cost - c.Margin }

// ID names an account. It stays the same when the limit is changed, so that what was spent
// stays spent.
type ID struct {
	// Counter is the id of what a rule counts in. A window has one for each of its periods.
	Counter uint64
	// KeyHash names a caller under the rule, and is zero if all share one quota. A [Table]
	// reads only its first word.
	KeyHash [2]uint64
}

// Receipt is a store's note of a charge.
type Receipt struct {
	// At is the time of the charge, on the store's clock.
	At int64
	// Token and Weight are for the store's own use.
	Token  uint64
	Weight int
}

// Role is what a charge can do to its call.
type Role uint8

const (
	// Enforced refuses the call if the charge has no room.
	Enforced Role = iota
	// Optional is made only if it has room, and never refuses the call.
	Optional
	// Counted is made whether or not it has room. It keeps a window's count
	// true while another window holds the limit.
	Counted
)

// OnOutage is what a [Store] answers while it is out of reach.
type OnOutage uint8

// The answers.
const (
	EnforceShare OnOutage = iota // this node's share of the quota
	AllowAll
	RefuseAll
)

// String returns the name that a policy file uses.
func (o OnOutage) String() string {
	if o > RefuseAll {
		return fmt.Sprintf("OnOutage(%d)", uint8(o))
	}
	return [...]string{"share", "allow", "refuse"}[o]
}

// Store counts quotas for several processes, as a [Table] does for one. It
// always answers: what it cannot reach it decides by each charge's OnOutage.
// It keeps no reference to the charges.
type Store interface {
	// SetPolicy is called before a policy with shared rules comes into force. It may wait for the server.
	SetPolicy(Policy)
	// Take makes all the charges, or none if an Enforced one has no room. If
	// ctx ends while it waits for its server, it refuses the call, unless that has DeadlineFallback.
	Take(ctx context.Context, charges []Charge) (ok bool)
	// Peek answers as Take would, and makes no charge.
	Peek(ctx context.Context, charges []Charge) (ok bool)
	// Recall answers as Peek would, from what the store last heard and without
	// asking its server. A key that it has not heard of has spent nothing.
	Recall(charges []Charge)
	// Refund gives back the charges that are Made, and clears that mark. For
	// concurrency this is how a call ends. It does not wait for the server.
	Refund(charges []Charge)
	// Adjust adds each positive Cost to what its key has spent, room or not. It gives back each
	// negative one, the latest spent first and no more than there is. It does not wait for the server.
	Adjust(charges []Charge)
	// Reset gives back all that the charges' keys have spent.
	Reset(ctx context.Context, charges []Charge) error
	Status() StoreStatus
}

// Policy is what a [Store] needs in order to tell one service's quotas from another's.
type Policy struct {
	// Fingerprint is the same wherever the whole policy means the same.
	Fingerprint string
	// Limits has those of each shared rule, by its Group.
	Limits map[uint64][]ratelimit.Spec
}

// StoreStatus is a [Store]'s state at one moment.
type StoreStatus struct {
	// Address names the server, with no password.
	Address string `json:"address"`
	// Up says that quotas are being shared. Otherwise Error says why not.
	Up    bool   `json:"up"`
	Error string `json:"error,omitempty"`
	// Nodes is the number of live processes, as last known.
	Nodes int `json:"nodes"`
	// Outages counts the times that the server was lost, and DecidedAlone the
	// calls that were decided without it.
	Outages      uint64 `json:"outages"`
	DecidedAlone uint64 `json:"decided_alone"`
}
