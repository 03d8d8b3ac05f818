// Package late has handlers that can, and cannot, fail after an effect.
package late

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

type Account struct{ Cents int }

var (
	errPoor = operation.Refuse("POOR")
	reserve *operation.Operation[int, string]
	count   *operation.Operation[int, string]
)

func Bind(c *operation.Component) {
	reserve = operation.Transition(c, "reserve", func(context.Context, *Account, int) (string, error) { return "", errPoor })
	count = operation.Transition(c, "count", func(context.Context, *Account, int) (string, error) { return "", nil })
	operation.Transition(c, "ordinary", ordinary)
	operation.Transition(c, "asks", asks)
	operation.Transition(c, "overHTTP", overHTTP)
	operation.Transition(c, "handled", handled)
	operation.Transition(c, "checksFirst", checksFirst)
	operation.Transition(c, "refuses", refuses)
	operation.Transition(c, "passesOn", passesOn)
	operation.Transition(c, "handlesOne", handlesOne)
	operation.Transition(c, "refusesInArm", refusesInArm)
	operation.Transition(c, "eitherWay", eitherWay)
	operation.Transition(c, "named", named)
	operation.Transition(c, "calls", calls)
	operation.Transition(c, "declinedAbove", declinedAbove)
	operation.Transition(c, "declinedInside", declinedInside)
	operation.Transition(c, "declinedInHelper", declinedInHelper)
	operation.Transition(c, "misdeclined", misdeclined)
}

func ordinary(ctx context.Context, a *Account, cents int) (string, error) {
	// The first step's own failure follows no effect.
	if _, err := pay.Attach.Do(ctx, ""); errors.Is(err, pay.ErrDeclined) {
		return "", operation.Refuse("DECLINED")
	} else if err != nil {
		return "", err
	}
	if _, err := pay.Charge.Do(ctx, ""); err != nil {
		return "", fmt.Errorf("charge: %w", err)
	}
	// The run is in doubt whatever is returned.
	if _, err := pay.Tag.Do(ctx, ""); err != nil {
		return "", operation.Refuse("TRY_LATER")
	}
	if _, err := json.Marshal(a); err != nil {
		return "", err
	}
	return count.Call(ctx, operation.Request{}, cents)
}

func asks(ctx context.Context, _ *Account, _ int) (string, error) {
	_, err := pay.Post.Do(ctx, "")
	var failure *step.Failure
	if errors.As(err, &failure) {
		return "", operation.Refuse(failure.Code)
	}
	if _, ok := errors.AsType[*step.Failure](err); ok || os.IsTimeout(err) {
		return "", errPoor
	}
	if _, ok := err.(*step.Failure); ok {
		return "", errPoor
	}
	if _, err := pay.Post.Do(ctx, ""); errors.As(err, &failure) {
		return failure.Code, nil
	} else if err != nil {
		return "", operation.Refuse("TRY_LATER")
	}
	return "", nil
}

func overHTTP(ctx context.Context, _ *Account, _ int) (string, error) {
	if _, err := pay.Post.Do(ctx, ""); err != nil {
		return "", err
	}
	return pay.Post.Do(ctx, "") // want late_failure a failure of step "post"
}

func isCardError(err error) bool {
	return errors.Is(err, pay.ErrDeclined) || errors.Is(err, pay.ErrExpired)
}

func handled(ctx context.Context, _ *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	switch _, err := pay.Attach.Do(ctx, ""); {
	case errors.Is(err, pay.ErrDeclined), errors.Is(err, pay.ErrExpired):
		pay.Refund.Do(ctx, "")
		return "undone", nil
	case err != nil:
		return "", err
	}
	if _, err := pay.Attach.Do(ctx, ""); err != nil && !isCardError(err) {
		return "", err
	}
	var coded interface{ Code() string }
	if _, err := pay.Attach.Do(ctx, ""); err != nil && !errors.As(err, &coded) {
		return "", err
	}
	if _, err := pay.Attach.Do(ctx, ""); errors.Is(err, step.ErrInDoubt) {
		return "", err
	}
	if _, err := reserve.Call(ctx, operation.Request{}, 1); !errors.Is(err, errPoor) {
		return "", err
	}
	return "", nil
}

func checkAndCharge(ctx context.Context, a *Account) error {
	if a.Cents == 0 {
		return errPoor
	}
	_, err := pay.Charge.Do(ctx, "")
	return err
}

func checksFirst(ctx context.Context, a *Account, _ int) (string, error) {
	if balance, _ := pay.Balance.Do(ctx, ""); balance == "" {
		return "", errPoor
	}
	if _, err := reserve.Call(ctx, operation.Request{}, 1); err != nil {
		return "", err
	}
	if err := checkAndCharge(ctx, a); err != nil {
		return "", err
	}
	return "", nil
}

func refuses(ctx context.Context, a *Account, cents int) (string, error) {
	if _, err := pay.Charge.Do(ctx, ""); err != nil {
		return "", err
	}
	if a.Cents < cents {
		return "", errPoor // want late_failure the refusal "POOR" after step "charge" took effect (and at late/late.go:
	}
	if cents > 100 {
		return "", operation.Refuse("MUCH")
	}
	return "", nil
}

func passesOn(ctx context.Context, _ *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	if _, err := pay.Attach.Do(ctx, ""); err != nil { // want late_failure the failure "declined" of step "attach"
		log.Print(err)
		return "", fmt.Errorf("attach: %w", err)
	}
	return "", nil
}

func handlesOne(ctx context.Context, _ *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	_, err := pay.Attach.Do(ctx, "") // want late_failure
	if errors.Is(err, pay.ErrDeclined) {
		return "declined", nil
	}
	return "", err
}

func refusesInArm(ctx context.Context, _ *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	if _, err := pay.Attach.Do(ctx, ""); isCardError(err) {
		return "", &operation.Refusal{Code: "CARD"} // want late_failure the refusal "CARD"
	}
	return "", nil
}

func eitherWay(ctx context.Context, a *Account, cents int) (string, error) {
	if cents > 0 {
		pay.Charge.Do(ctx, "")
	}
	if a.Cents == 0 {
		return "", errPoor // want late_failure
	}
	return "", nil
}

func named(ctx context.Context, a *Account, _ int) (reply string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("named: %w", err)
		}
	}()
	if a.Cents == 0 {
		err = errPoor
		return
	}
	if reply, err = pay.Charge.Do(ctx, ""); err != nil {
		return
	}
	reply, err = pay.Attach.Do(ctx, "") // want late_failure
	return
}

func calls(ctx context.Context, _ *Account, cents int) (string, error) {
	pay.Charge.Do(ctx, "")
	return reserve.Call(ctx, operation.Request{}, cents) // want late_failure the refusal "POOR" of operation "reserve"
}

//stepcheck:ignore late_failure the card was verified at sign-up
func declinedAbove(ctx context.Context, _ *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	return pay.Attach.Do(ctx, "")
}

func declinedInside(ctx context.Context, a *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	if a.Cents == 0 {
		return "", errPoor //stepcheck:ignore late_failure an account is never empty here
	}
	return pay.Attach.Do(ctx, "")
}

func funded(a *Account) error {
	if a.Cents == 0 {
		//stepcheck:ignore late_failure an account is never empty here
		return errPoor
	}
	return nil
}

func declinedInHelper(ctx context.Context, a *Account, _ int) (string, error) {
	pay.Charge.Do(ctx, "")
	if err := funded(a); err != nil {
		return "", err
	}
	return pay.Attach.Do(ctx, "") // want late_failure
}

func misdeclined(ctx context.Context, _ *Account, _ int) (string, error) {
	//stepcheck:ignore unkeyed // want only a late failure can be declined
	pay.Text.Do(ctx, "") // want unkeyed
	return pay.Charge.Do(ctx, "")
}
