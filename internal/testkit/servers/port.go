package servers

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	loopback = "127.0.0.1"

	// Ports come from below the range that systems give to outgoing connections, so that none of those takes
	// the port of a server that is down for a restart.
	firstPort, lastPort = 15000, 32000

	// portAttempts is how often a server is started before a race for its port is reported.
	portAttempts = 5
)

var errPortTaken = errors.New("its port is taken")

// freePort returns a loopback port that was free a moment ago.
func freePort() (port string, err error) {
	for range 100 {
		port = strconv.Itoa(firstPort + rand.IntN(lastPort-firstPort))
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(loopback, port)); err == nil {
			return port, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func mentionsTakenPort(log []byte) bool {
	log = bytes.ToLower(log)
	for _, words := range []string{"address already in use", "eaddrinuse", "dist_port_already_used", "already a epmd running"} {
		if bytes.Contains(log, []byte(words)) {
			return true
		}
	}
	return false
}
