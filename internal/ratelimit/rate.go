package ratelimit

import (
	"fmt"
	"math"
	"time"
)

// MaxRate is the highest rate, per second, that a bucket accepts.
const MaxRate = 1e18

// Rate is an exact fraction. Buckets count in fixed-point units, which are sized so that a
// token and a nanosecond's refill are both whole numbers of them. Neither number exceeds
// maxUnits.
type Rate struct {
	PerNano  uint64
	PerToken uint64
}

const (
	maxUnits = 1 << 62
	// rateTolerance is a few rounding errors of a float64.
	rateTolerance = 0x1p-51
)

// newRate recovers the fraction that perSecond was written as, such as 1/3 or
// 10000/86400: the first convergent of its continued fraction that is within
// rounding error of it.
func newRate(perSecond float64) (Rate, error) {
	if !(perSecond >= 0 && perSecond <= MaxRate) {
		return Rate{}, fmt.Errorf("%w: rate is %v per second; use a number from 0 to %v", ErrInvalidSetting, perSecond, MaxRate)
	}
	const second = uint64(time.Second)
	whole, fraction := math.Modf(perSecond)
	tokens, seconds := uint64(whole), uint64(1)
	prevTokens, prevSeconds := uint64(1), uint64(0)
	for math.Abs(float64(tokens)/float64(seconds)-perSecond) > perSecond*rateTolerance {
		whole, fraction = math.Modf(1 / fraction)
		if whole*float64(seconds)+float64(prevSeconds) > float64(maxUnits/second) {
			break
		}
		tokens, prevTokens = uint64(whole)*tokens+prevTokens, tokens
		seconds, prevSeconds = uint64(whole)*seconds+prevSeconds, seconds
	}
	return Rate{PerNano: tokens, PerToken: seconds * second}, nil
}

// Units converts tokens.
func (r Rate) Units(tokens int) Uint128 {
	return Mul(uint64(tokens), r.PerToken)
}

// FasterThan reports whether r refills more tokens in a given time.
func (r Rate) FasterThan(other Rate) bool {
	return Mul(other.PerNano, r.PerToken).Less(Mul(r.PerNano, other.PerToken))
}

// Level is the state of either bucket: the units that were spent and, as of At, have not been
// refilled. A [FixedWindow] uses it too. The zero value was never used.
type Level struct {
	Spent Uint128
	At    Instant
}

func (l *Level) advance(r Rate, now Instant) {
	if now > l.At {
		l.Spent = l.Spent.Sub(Mul(uint64(now-l.At), r.PerNano))
		l.At = now
	}
}

// Charge spends cost tokens.
func (l *Level) Charge(r Rate, cost int) {
	l.Spent = l.Spent.Add(r.Units(cost))
}

// Refund ignores a cost above maxCost, which cannot have been taken.
func (l *Level) Refund(r Rate, cost, maxCost int) {
	if cost <= maxCost {
		l.Spent = l.Spent.Sub(r.Units(cost))
	}
}

// FallsTo is when Spent, which is above target, will have come down to it.
func (l *Level) FallsTo(r Rate, target Uint128) Instant {
	return l.At.Add(time.Duration(l.Spent.Sub(target).DivUp(r.PerNano)))
}

// Convert restates Spent in another rate's units. It rounds up, by less than
// a billionth of a token, so that retuning never makes tokens.
func (l *Level) Convert(from, to Rate) {
	tokens := int(l.Spent.Div(from.PerToken))
	part := l.Spent.Sub(from.Units(tokens)).Lo
	l.Spent = to.Units(tokens).Add(Wide(uint64(Mul(part, to.PerToken).DivUp(from.PerToken))))
}
