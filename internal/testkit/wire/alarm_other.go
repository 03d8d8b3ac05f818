//go:build !linux

package wire

import (
	"context"
	"time"
)

type alarm struct{}

func (alarm) sleepUntil(ctx context.Context, due time.Time) { sleepUntil(ctx, due) }

func (alarm) close() {}
