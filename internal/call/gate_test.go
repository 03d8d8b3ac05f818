package call_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/call"
)

func TestAFullGateRefusesCallsUntilOneLeaves(t *testing.T) {
	t.Parallel()
	var gate call.Gate
	for range call.MaxCalls {
		require.NoError(t, gate.Enter(false))
	}
	require.ErrorIs(t, gate.Enter(false), call.ErrOverloaded)
	gate.Leave()
	require.NoError(t, gate.Enter(false))
}
