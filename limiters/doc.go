// Package limiters has five limiters that share one vocabulary: [TokenBucket],
// [LeakyBucket], [FixedWindow], [SlidingWindow] and [Concurrency].
//
// Take decides at once, and a refusal says when the same call would pass. Wait
// queues under a context, first come first served. SetRate and SetLimit retune
// a limiter that is in use. A call is charged only when it passes.
//
// Limiters are made by their New functions, are safe for concurrent use, and
// have nothing to close.
//
// [Keyed] gives each key a limiter of its own, in bounded memory.
//
// # Time
//
// A limiter reads the wall clock once, when it is made, and follows the
// monotonic clock from then on, so a step of the wall clock changes nothing.
//
// Methods whose names end in At take the time from the caller. It may be any
// time from 1970 to 2262, or one counted from the zero [time.Time]. A time
// earlier than the latest that the limiter has seen counts as that latest
// time. Times from [time.Now] carry the monotonic clock and can be mixed with
// the methods that read it; simulated times cannot.
package limiters
