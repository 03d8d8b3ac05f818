//go:build unix

package servers_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

const ownerVariable = "SERVERS_TEST_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	if err := ownAFrozenServer(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// ownAFrozenServer is the hardest case for cleaning up: the server can do nothing to end itself.
func ownAFrozenServer() error {
	m, err := servers.StartStandalone(context.Background(), servers.MongoConfig{})
	if err != nil {
		return err
	}
	if err := m.Members[0].Freeze(); err != nil {
		return err
	}
	fmt.Println(m.Members[0].Addr)
	time.Sleep(time.Hour)
	return nil
}

// startWithOutput returns a pipe that ends only when the process and all its descendants have.
func startWithOutput(t *testing.T, cmd *exec.Cmd) (*servers.Process, *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	require.NoError(t, err)
	cmd.Stdout = w
	process, err := servers.StartProcess(cmd)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	t.Cleanup(process.Kill)
	require.NoError(t, r.SetReadDeadline(time.Now().Add(patience)))
	return process, r
}

func TestAKilledOwnerLeavesNoServerAndNoFolder(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	cmd, err := servers.Self(ownerVariable+"=1", "TMPDIR="+temp)
	require.NoError(t, err)
	owner, output := startWithOutput(t, cmd)
	var addr string
	_, err = fmt.Fscanln(output, &addr)
	require.NoError(t, err)

	server, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	folders := func() int {
		entries, _ := os.ReadDir(temp)
		return len(entries)
	}
	require.Equal(t, 1, folders())

	owner.Kill()
	require.NoError(t, server.SetReadDeadline(time.Now().Add(patience)))
	_, err = server.Read(make([]byte, 1))
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the server outlived its owner")
	require.Eventually(t, func() bool { return folders() == 0 }, patience, 10*time.Millisecond)
}

func TestKillTakesGrandchildrenAlong(t *testing.T) {
	t.Parallel()
	process, output := startWithOutput(t, exec.Command("sh", "-c", "sleep 3600 & echo started; wait"))
	_, err := fmt.Fscanln(output, new(string))
	require.NoError(t, err)

	process.Kill()
	require.ErrorContains(t, process.Wait(), "killed")
	_, err = io.ReadAll(output)
	require.NoError(t, err)
}
