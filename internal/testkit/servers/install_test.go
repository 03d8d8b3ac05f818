//go:build unix

package servers

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// fakeMicromamba notes each run in $HOME/runs, and fails halfway while $HOME/offline exists.
const fakeMicromamba = `#!/bin/sh
echo run >> "$HOME/runs"
mkdir -p "$5/bin"
if [ -e "$HOME/offline" ]; then touch "$5/bin/half"; echo "no network"; exit 1; fi
touch "$5/bin/whole"
`

func TestAnInstallIsRedoneIfItBrokeOffAndSharedOnceItIsWhole(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	t.Setenv("PATH", home+":"+os.Getenv("PATH"))
	require.NoError(t, os.WriteFile(filepath.Join(home, "micromamba"), []byte(fakeMicromamba), 0o700))

	offline := filepath.Join(home, "offline")
	require.NoError(t, os.WriteFile(offline, nil, 0o600))
	_, err := install(t.Context(), "kettle", "1.2.3")
	require.ErrorContains(t, err, "no network")
	require.NoError(t, os.Remove(offline))

	var group errgroup.Group
	bins := make([]string, 4)
	for i := range bins {
		group.Go(func() (err error) {
			bins[i], err = install(t.Context(), "kettle", "1.2.3")
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.FileExists(t, filepath.Join(bins[0], "whole"))
	require.NoFileExists(t, filepath.Join(bins[0], "half"))
	runs, err := os.ReadFile(filepath.Join(home, "runs"))
	require.NoError(t, err)
	require.Equal(t, "run\nrun\n", string(runs))
}
