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

func TestTheNearestStatedRetentionWins(t *testing.T) {
	context := &manifest.Context{File: "context.toa.yaml", InboxRetention: 800 * time.Second}
	window := func(configured time.Duration, context *manifest.Context) manifest.Window {
		window, err := manifest.DeploymentWindow(configured, context)
		require.NoError(t, err)
		return window
	}
	t.Setenv("TOA_INBOX_RETENTION", "")
	require.Equal(t, manifest.Window{Duration: time.Hour, Source: "the default"}, window(0, nil))
	t.Setenv("TOA_INBOX_RETENTION", "700\r\n")
	require.Equal(t, manifest.Window{Duration: 700 * time.Second, Source: "TOA_INBOX_RETENTION"}, window(0, &manifest.Context{}))
	require.Equal(t, manifest.Window{Duration: 800 * time.Second, Source: "inbox.retention in context.toa.yaml"}, window(0, context))
	deployment := window(900*time.Second, context)
	require.Equal(t, manifest.Window{Duration: 900 * time.Second, Source: "Config"}, deployment)

	operations := parse(t, withOperations+"  own: {once: 600}\n  shared: {once: true}").Operations
	require.Equal(t, manifest.Window{Duration: 600 * time.Second, Source: "once: 600"}, operations["own"].Window(deployment))
	require.Equal(t, deployment, operations["shared"].Window(deployment))
}

func TestABadRetentionIsRefusedWhereverItComesFrom(t *testing.T) {
	for _, bad := range []time.Duration{3600, 599 * time.Second, -time.Hour, time.Hour + time.Millisecond, manifest.MaxRetention + time.Second} {
		_, err := manifest.DeploymentWindow(bad, nil)
		require.ErrorContains(t, err, "Config")
		_, err = manifest.DeploymentWindow(0, &manifest.Context{InboxRetention: bad})
		require.ErrorContains(t, err, "inbox.retention")
	}
	for _, bad := range []string{"0", "599", "-700", "700.5", "1h", "never", "18446744074309551616"} {
		t.Setenv("TOA_INBOX_RETENTION", bad)
		_, err := manifest.DeploymentWindow(0, nil)
		require.ErrorContains(t, err, "TOA_INBOX_RETENTION", bad)
	}
}
