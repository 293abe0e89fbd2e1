package limiters

import (
	"math"
	"math/bits"
)

// uint128 holds the product of a count and a time, which 64 bits cannot.
type uint128 struct{ hi, lo uint64 }

func wide(a uint64) uint128 { return uint128{lo: a} }

func mul(a, b uint64) uint128 {
	hi, lo := bits.Mul64(a, b)
	return uint128{hi, lo}
}

func (a uint128) less(b uint128) bool {
	return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo
}

func (a uint128) add(b uint128) uint128 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return uint128{a.hi + b.hi + carry, lo}
}

// sub stops at zero.
func (a uint128) sub(b uint128) uint128 {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	hi, borrow := bits.Sub64(a.hi, b.hi, borrow)
	if borrow != 0 {
		return uint128{}
	}
	return uint128{hi, lo}
}

// div rounds down and stops at math.MaxInt64, which is also the result of
// dividing by zero.
func (a uint128) div(b uint64) int64 {
	if a.hi >= b {
		return math.MaxInt64
	}
	quotient, _ := bits.Div64(a.hi, a.lo, b)
	return int64(min(quotient, math.MaxInt64))
}

// divUp is div, rounding up.
func (a uint128) divUp(b uint64) int64 {
	return a.add(wide(b - 1)).div(b)
}
