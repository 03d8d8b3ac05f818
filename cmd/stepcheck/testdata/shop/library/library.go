// Package library has helpers and handlers for another package to use.
package library

import (
	"context"

	"example.test/shop/library/deep"
	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
)

type Account struct{ Cents int }

func Refund(ctx context.Context) error { return deep.Make(ctx, pay.Refund, "") }

func ChargeAndCheck(ctx context.Context, a *Account) error {
	if err := deep.Make(ctx, pay.Charge, ""); err != nil {
		return err
	}
	if a.Cents == 0 {
		return operation.Refuse("POOR")
	}
	return nil
}

type Service struct{ first, second *pay.Step }

func NewService(first, second *pay.Step) *Service { return &Service{first: first, second: second} }

func (s *Service) Handle(ctx context.Context, _ *Account, _ int) (string, error) {
	s.first.Do(ctx, "")
	return s.second.Do(ctx, "")
}

func Bind(c *operation.Component) {
	operation.Transition(c, "own", func(ctx context.Context, _ *Account, n int) (string, error) {
		for range n {
			pay.Charge.Do(ctx, "") // want in_loop
		}
		return "", nil
	})
}
