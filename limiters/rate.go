package limiters

import (
	"fmt"
	"math"
	"time"
)

// MaxRate is the highest rate, per second, that a bucket accepts.
const MaxRate = 1e18

// rate is an exact fraction. Buckets count in grains, which are sized so that
// a token and a nanosecond's flow are both whole numbers of them. Neither
// number exceeds maxGrains.
type rate struct {
	perNano  uint64
	perToken uint64
}

const (
	maxGrains = 1 << 62
	// rateTolerance is a few rounding errors of a float64.
	rateTolerance = 0x1p-51
)

// newRate recovers the fraction that perSecond was written as, such as 1/3 or
// 10000/86400: the first convergent of its continued fraction that is within
// rounding error of it.
func newRate(perSecond float64) (rate, error) {
	if !(perSecond >= 0 && perSecond <= MaxRate) {
		return rate{}, fmt.Errorf("%w: rate is %v per second; use a number from 0 to %v", ErrInvalidSetting, perSecond, MaxRate)
	}
	const second = uint64(time.Second)
	whole, fraction := math.Modf(perSecond)
	tokens, seconds := uint64(whole), uint64(1)
	prevTokens, prevSeconds := uint64(1), uint64(0)
	for math.Abs(float64(tokens)/float64(seconds)-perSecond) > perSecond*rateTolerance {
		whole, fraction = math.Modf(1 / fraction)
		if whole*float64(seconds)+float64(prevSeconds) > float64(maxGrains/second) {
			break
		}
		tokens, prevTokens = uint64(whole)*tokens+prevTokens, tokens
		seconds, prevSeconds = uint64(whole)*seconds+prevSeconds, seconds
	}
	return rate{perNano: tokens, perToken: seconds * second}, nil
}

func (r rate) grains(tokens int) uint128 {
	return mul(uint64(tokens), r.perToken)
}

func (r rate) fasterThan(other rate) bool {
	return mul(other.perNano, r.perToken).less(mul(r.perNano, other.perToken))
}

// level is the state of either bucket: grains that were spent and have not yet
// flowed back. The zero value is a bucket that was never used.
type level struct {
	spent uint128
	at    instant
}

func (l *level) advance(r rate, now instant) {
	if now > l.at {
		l.spent = l.spent.sub(mul(uint64(now-l.at), r.perNano))
		l.at = now
	}
}

func (l *level) charge(r rate, cost int) {
	l.spent = l.spent.add(r.grains(cost))
}

// refund ignores a cost above maxCost, which cannot have been taken.
func (l *level) refund(r rate, cost, maxCost int) {
	if cost <= maxCost {
		l.spent = l.spent.sub(r.grains(cost))
	}
}

// fallsTo is when spent, which is above target, will have come down to it.
func (l *level) fallsTo(r rate, target uint128) instant {
	return l.at.add(time.Duration(l.spent.sub(target).divUp(r.perNano)))
}

// convert restates spent in another rate's grains. It rounds up, by less than
// a billionth of a token, so that retuning never makes tokens.
func (l *level) convert(from, to rate) {
	tokens := int(l.spent.div(from.perToken))
	part := l.spent.sub(from.grains(tokens)).lo
	l.spent = to.grains(tokens).add(wide(uint64(mul(part, to.perToken).divUp(from.perToken))))
}
