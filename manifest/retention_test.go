package manifest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/manifest"
)

func TestOnceValues(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]time.Duration{
		"true": 0, "True": 0, "600": 10 * time.Minute, `"86400"`: 24 * time.Hour, "86_400": 24 * time.Hour,
		"3600.0": time.Hour, "3153600000": manifest.MaxRetention,
	} {
		operation := parse(t, charge+"    once: "+written).Operations["charge"]
		require.True(t, operation.Once, written)
		require.Equal(t, want, operation.Retention, written)
	}
	require.False(t, parse(t, charge+"    once: false").Operations["charge"].Once)
}
