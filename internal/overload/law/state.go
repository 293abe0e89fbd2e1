package law

// state is what the knee's limit rests on.
type state uint8

const (
	// unlimited has no evidence of overload.
	unlimited state = iota
	// ownQueue holds a queue that follows this replica's concurrency, at the estimated knee.
	ownQueue
	// sharedQueue holds this replica's share of a queue that others feed too.
	sharedQueue
)

// Reason says why the limit on queueing was last set, changed in kind or lifted.
type Reason string

// The reasons.
const (
	LatencyClimbs    Reason = "latency climbs with concurrency"
	CallsTimeOut     Reason = "most calls time out"
	QueueStands      Reason = "a queue stands under the limit, and shrinks when all replicas cut theirs"
	StillTimingOut   Reason = "calls time out under the limit"
	OthersCutBack    Reason = "latency falls when other replicas cut their limits"
	LatencyIsFlat    Reason = "latency did not fall with concurrency"
	IdleCallsClog    Reason = "calls that do not use the service hold the slots"
	LimitIsUnreached Reason = "nothing reaches the limit"
)

func (k *knee) enter(to state, why Reason) { k.state, k.reason = to, why }

// queueing reports whether there is evidence of overload.
func (k *knee) queueing() bool { return k.state != unlimited }
