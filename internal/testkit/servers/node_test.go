package servers

import (
	"net"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAServerThatLosesItsPortIsStartedOnAnother(t *testing.T) {
	t.Parallel()
	mongod, err := MongoConfig{}.program(t.Context(), "mongod")
	require.NoError(t, err)
	rival, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	require.NoError(t, err)
	defer func() { _ = rival.Close() }()

	attempts := 0
	server, err := startNode(t.Context(), "mongodb", mongoReady, func(string) (_ func() *exec.Cmd, err error) {
		port, err := freePort()
		if attempts++; attempts == 1 {
			_, port, err = net.SplitHostPort(rival.Addr().String())
		}
		return func() *exec.Cmd { return exec.Command(mongod, append(listenFlags(port), "--dbpath", ".")...) }, err
	})
	require.NoError(t, err)
	server.stop()
	require.GreaterOrEqual(t, attempts, 2)
}
