package guard_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/guard"
)

func TestAFullGateRefusesCallsUntilOneLeaves(t *testing.T) {
	t.Parallel()
	var gate guard.Gate
	for range guard.MaxCalls {
		require.NoError(t, gate.Enter(false))
	}
	require.ErrorIs(t, gate.Enter(false), guard.ErrOverloaded)
	gate.Leave()
	require.NoError(t, gate.Enter(false))
}
