package late

import (
	"context"
	"errors"
	"fmt"
	"os"

	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

type stepError struct{ cause error }

func (e *stepError) Error() string { return e.cause.Error() }

// refusalOf is the usual translation of a provider's "no".
func refusalOf(err error) error {
	if failure, ok := errors.AsType[*step.Failure](err); ok {
		return operation.Refuse(failure.Code)
	}
	return err
}

func wrap(err error, what string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

type result struct{ err error }

func BindIdioms(c *operation.Component) {
	operation.Transition(c, "translates", func(ctx context.Context, _ *Account, _ int) (string, error) {
		if _, err := pay.Post.Do(ctx, ""); err != nil {
			return "", refusalOf(err)
		}
		_, err := pay.Charge.Do(ctx, "")
		return "", wrap(refusalOf(err), "charge")
	})
	operation.Transition(c, "wraps", func(ctx context.Context, _ *Account, _ int) (string, error) {
		pay.Charge.Do(ctx, "")
		_, err := pay.Post.Do(ctx, "") // want late_failure
		return "", wrap(err, "post")
	})
	operation.Transition(c, "switches", func(ctx context.Context, _ *Account, _ int) (string, error) {
		_, err := pay.Attach.Do(ctx, "")
		switch err.(type) {
		case nil:
		case *step.Failure:
			return "", errPoor
		default:
			return "", &stepError{err}
		}
		return "", nil
	})
	operation.Transition(c, "keepsInAField", func(ctx context.Context, _ *Account, _ int) (string, error) {
		var r result
		if _, r.err = pay.Attach.Do(ctx, ""); r.err != nil {
			return "", errPoor
		}
		return "", nil
	})
	operation.Transition(c, "wrapsElsewhere", func(ctx context.Context, _ *Account, _ int) (string, error) {
		_, err := pay.Attach.Do(ctx, "")
		if os.NewSyscallError("attach", err) != nil {
			return "", errPoor
		}
		return "", nil
	})
	operation.Transition(c, "comparesWithItsOwn", func(ctx context.Context, _ *Account, _ int) (string, error) {
		declined := step.Fail("declined")
		_, err := pay.Attach.Do(ctx, "")
		if errors.Is(err, declined) || errors.Is(err, context.Canceled) || err == context.DeadlineExceeded {
			return "", errPoor
		}
		return "", err
	})
	operation.Transition(c, "readsTheFailure", func(ctx context.Context, _ *Account, _ int) (string, error) {
		_, err := pay.Attach.Do(ctx, "")
		if failure, _ := errors.AsType[*step.Failure](err); failure != nil {
			return "", errPoor
		}
		var failure *step.Failure
		if errors.As(err, &failure); failure != nil {
			return "", errPoor
		}
		return "", err
	})
}
