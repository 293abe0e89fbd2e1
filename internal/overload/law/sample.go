package law

import (
	"time"

	"github.com/adaptived/adaptived/internal/overload/brake"
)

// Start is the admission of a timed call.
type Start struct {
	// Number counts up by one from each timed call to the next.
	Number uint64
	At     time.Duration
	// Concurrency is the number of calls in flight in the call's lane, this one included.
	Concurrency int
	// Route is nil if the call has none.
	Route *Route
}

// End is the end of a timed call, or the first event of a stream that holds its slot beyond that.
type End struct {
	Number      uint64
	Concurrency int
	Latency     time.Duration
	Succeeded   bool
	// Route is as in Start.
	Route      *Route
	FirstEvent bool
}

// Traffic counts calls since the last step.
type Traffic struct {
	// InFlight is as of now.
	InFlight int
	// Admitted and Succeeded include the Unwatched calls, which will never report back.
	Admitted, Succeeded, Unwatched int
	// Shed counts the calls that were refused, and Held those that waited
	// for a slot or were refused for want of capacity.
	Shed, Held int
}

// Sample is what happened since the last step.
type Sample struct {
	// Now is the time since the loop started.
	Now time.Duration
	// Wall is the time since the Unix epoch, by which replicas act together.
	Wall time.Duration
	// Traffic is that of the whole pool. Lanes splits it while the limits are Selective.
	Traffic
	Lanes *[Lanes]Traffic
	// Missing counts the calls that have lost their slot by never reporting
	// back. They are not in InFlight, but may still be running.
	Missing int
	// Started and Ended tell of the calls that are timed, which may be a few of many.
	Started []Start
	Ended   []End
	// Streams tells of all streams that have ended.
	Streams []StreamEnd
	// Load is nil unless the signals were read for this step.
	Load *brake.Load
}
