package law

// State is what a lane's limit rests on.
type State uint8

// The states.
const (
	// Unlimited has no evidence of overload.
	Unlimited State = iota
	// OwnQueue holds a queue that follows this replica's concurrency, at the estimated knee.
	OwnQueue
	// SharedQueue holds this replica's share of a queue that others feed too.
	SharedQueue
	// NoAnswers lets in only a trickle, until a call succeeds. The state before then comes back.
	NoAnswers
)

// String returns the state as the log words it.
func (s State) String() string {
	return [...]string{"unlimited", "own queue", "shared queue", "stalled"}[s]
}

// Reason says why a lane changed its State.
type Reason string

// The reasons.
const (
	// To OwnQueue.
	LatencyClimbs   Reason = "latency climbs with concurrency"
	CallsTimeOut    Reason = "most calls time out"
	FirstEventsLate Reason = "streams queue for their first event"

	// To SharedQueue.
	QueueStands    Reason = "a queue stands under the limit, and shrinks when all replicas cut theirs"
	StillTimingOut Reason = "calls time out under the limit"
	OthersCutBack  Reason = "latency falls when other replicas cut their limits"

	// To NoAnswers, and back.
	NothingSucceeds Reason = "calls pile up and none succeeds"
	CallSucceeded   Reason = "a call succeeded"

	// To Unlimited.
	LatencyIsFlat    Reason = "latency did not fall with concurrency"
	IdleCallsClog    Reason = "calls that do not use the service hold the slots"
	LimitIsUnreached Reason = "nothing reaches the limit"
	PileWasServed    Reason = "the streams that piled up were all taken in"
	RoutesChanged    Reason = "other routes share the delay than was thought"
)

// Transition is a lane's entry into a State.
type Transition struct {
	Lane   Lane
	State  State
	Reason Reason
}

func (k *knee) enter(to State, why Reason) { k.state, k.reason = to, why }

// queueing reports whether there is evidence of overload.
func (k *knee) queueing() bool { return k.state != Unlimited }
