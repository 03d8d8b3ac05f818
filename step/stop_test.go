package step_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// It is not parallel, so that only its own goroutines come and go.
func TestStopLeavesNoGoroutine(t *testing.T) {
	db := oncetest.Database(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s := openShop(t, db, paying(newRemote("a", keyed)), func(c *operation.Config) { c.Steps.SweepEvery = 0 })
	s.succeeds()
	require.NoError(t, s.Stop(t.Context()))
}
