// Package deep is imported by package library alone.
package deep

import (
	"context"

	"github.com/oncebox/oncebox/step"
)

func Make[Request, Answer any](ctx context.Context, s *step.Step[Request, Answer], request Request) error {
	_, err := s.Do(ctx, request)
	return err
}
