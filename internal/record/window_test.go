package record_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/manifest"
)

func TestTheNearestStatedRetentionWins(t *testing.T) {
	context := &manifest.Context{File: "context.toa.yaml", InboxRetention: 800 * time.Second}
	settle := func(configured time.Duration, context *manifest.Context) record.Window {
		settled, err := record.WindowOfDeployment(configured, context)
		require.NoError(t, err)
		return settled
	}
	t.Setenv("TOA_INBOX_RETENTION", "")
	require.Equal(t, record.Window{Duration: time.Hour, Source: "the default"}, settle(0, nil))
	t.Setenv("TOA_INBOX_RETENTION", "700\r\n")
	require.Equal(t, record.Window{Duration: 700 * time.Second, Source: "TOA_INBOX_RETENTION"}, settle(0, &manifest.Context{}))
	require.Equal(t, record.Window{Duration: 800 * time.Second, Source: "inbox.retention in context.toa.yaml"}, settle(0, context))
	deployment := settle(900*time.Second, context)
	require.Equal(t, record.Window{Duration: 900 * time.Second, Source: "Config"}, deployment)

	require.Equal(t, record.Window{Duration: 600 * time.Second, Source: "once: 600"}, deployment.For(&manifest.Operation{Retention: 600 * time.Second}, ""))
	require.Equal(t, deployment, deployment.For(&manifest.Operation{}, ""))
}

func TestABadRetentionIsRefusedWhereverItComesFrom(t *testing.T) {
	for _, bad := range []time.Duration{3600, 599 * time.Second, -time.Hour, time.Hour + time.Millisecond, manifest.MaxRetention + time.Second} {
		_, err := record.WindowOfDeployment(bad, nil)
		require.ErrorContains(t, err, "Config")
		_, err = record.WindowOfDeployment(0, &manifest.Context{InboxRetention: bad})
		require.ErrorContains(t, err, "inbox.retention")
	}
	for _, bad := range []string{"0", "599", "-700", "700.5", "1h", "never", "18446744074309551616"} {
		t.Setenv("TOA_INBOX_RETENTION", bad)
		_, err := record.WindowOfDeployment(0, nil)
		require.ErrorContains(t, err, "TOA_INBOX_RETENTION", bad)
	}
}
