package brake

import "time"

// Signal names one measure of load.
type Signal int

// The signals. CPU and Memory are fractions of what is available.
const (
	CPU Signal = iota
	Memory
	Goroutines
	signalCount
)

// Reading is the value of one signal. One that is not Known brakes nothing.
type Reading struct {
	Value float64
	Known bool
}

// Load is a Reading of each signal. Known values are finite and not negative.
type Load struct {
	Readings [signalCount]Reading
	// OwnCPU says that the CPU reading is the service's own, with no neighbours in it.
	OwnCPU bool
}

// Maxima holds the most that each signal may read.
type Maxima [signalCount]float64

// Sample is what happened since the last one.
type Sample struct {
	// Now is the time since the loop started.
	Now      time.Duration
	InFlight int
	// Missing counts the calls that have lost their slot by never reporting
	// back. They are not in InFlight, but may still be running.
	Missing int
	// Parked counts those of InFlight that seem to idle, as long polls do.
	Parked int
	// Admitted counts calls, and Unwatched those of them that will never report back.
	Admitted, Unwatched int
	// Load is nil unless the signals were read for this sample.
	Load *Load
}
