package adaptive

import (
	"context"
	"errors"
	"fmt"

	"github.com/adaptived/adaptived/internal/quota"
)

// ErrUnknownRule is matched by the error of a [Limiter.Reset] that names no rule of the policy.
var ErrUnknownRule = quota.ErrUnknownRule

// Reset gives one caller the whole of a rule's quota back, on every node if the rule is shared.
// r needs the fields that the rule's Per lists, or the error matches [ErrInvalidRequest].
// Any error other than that and [ErrUnknownRule] is the store's.
func (l *Limiter) Reset(ctx context.Context, rule string, r Request) error {
	if err := r.validate(); err != nil {
		return err
	}
	r.addressInKey()
	err := l.quotas.Reset(ctx, &l.config.Load().rules, rule, quota.Request(r))
	if errors.Is(err, quota.ErrNoQuota) {
		return fmt.Errorf("%w: %w", ErrInvalidRequest, err)
	} else if err == nil {
		l.settings.logger.Info("a quota was reset", "rule", rule, "key", l.ShownKey(r.Key))
	}
	return err
}
