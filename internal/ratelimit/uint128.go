package ratelimit

import (
	"math"
	"math/bits"
)

// Uint128 holds the product of a count and a time, which 64 bits cannot.
type Uint128 struct{ Hi, Lo uint64 }

// Wide converts a.
func Wide(a uint64) Uint128 { return Uint128{Lo: a} }

// Mul returns a×b.
func Mul(a, b uint64) Uint128 {
	hi, lo := bits.Mul64(a, b)
	return Uint128{hi, lo}
}

// Less reports whether a < b.
func (a Uint128) Less(b Uint128) bool {
	return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo
}

// Add returns a+b.
func (a Uint128) Add(b Uint128) Uint128 {
	lo, carry := bits.Add64(a.Lo, b.Lo, 0)
	return Uint128{a.Hi + b.Hi + carry, lo}
}

// Sub stops at zero.
func (a Uint128) Sub(b Uint128) Uint128 {
	lo, borrow := bits.Sub64(a.Lo, b.Lo, 0)
	hi, borrow := bits.Sub64(a.Hi, b.Hi, borrow)
	if borrow != 0 {
		return Uint128{}
	}
	return Uint128{hi, lo}
}

// Div rounds down and stops at math.MaxInt64, which is also the result of
// dividing by zero.
func (a Uint128) Div(b uint64) int64 {
	if a.Hi >= b {
		return math.MaxInt64
	}
	quotient, _ := bits.Div64(a.Hi, a.Lo, b)
	return int64(min(quotient, math.MaxInt64))
}

// DivUp is Div, rounding up.
func (a Uint128) DivUp(b uint64) int64 {
	return a.Add(Wide(b - 1)).Div(b)
}
