package servers

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// RabbitVersion is the version that is installed when no rabbitmq-server is on PATH.
const RabbitVersion = "4.2.5"

// Rabbit is a running RabbitMQ node.
type Rabbit struct {
	*node

	// URL reaches the default virtual host as guest.
	URL string

	epmd *node
}

// RabbitOnPath reports whether PATH has RabbitMQ, and the Erlang name server that it needs.
func RabbitOnPath() bool { return OnPath("rabbitmq-server") && OnPath("epmd") }

// StartRabbit starts a node with no plugins, which shares nothing with any other on this machine.
func StartRabbit(ctx context.Context) (*Rabbit, error) {
	server, epmd, err := rabbitPrograms(ctx)
	if err != nil {
		return nil, err
	}
	r := &Rabbit{}
	// Left to itself, Erlang starts epmd as a daemon, which would outlive us.
	var epmdPort string
	r.epmd, err = startNode(ctx, "epmd", "entering the main select() loop", func(string) (_ func() *exec.Cmd, err error) {
		epmdPort, err = freePort()
		return func() *exec.Cmd { return exec.Command(epmd, "-d", "-d", "-address", loopback, "-port", epmdPort) }, err
	})
	if err != nil {
		return nil, err
	}
	r.node, err = startNode(ctx, "rabbitmq", "Server startup complete", func(dir string) (func() *exec.Cmd, error) {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		r.URL = "amqp://guest:guest@" + net.JoinHostPort(loopback, port) + "/"
		env, err := rabbitEnvironment(dir, filepath.Dir(epmd), port, epmdPort)
		return func() *exec.Cmd {
			cmd := exec.Command(server)
			cmd.Env = env
			return cmd
		}, err
	})
	if err != nil {
		r.epmd.stop()
		return nil, err
	}
	return r, nil
}

// Stop kills the node and removes its data. It may be called again.
func (r *Rabbit) Stop() {
	r.stop()
	r.epmd.stop()
}

func rabbitPrograms(ctx context.Context) (server, epmd string, err error) {
	if !RabbitOnPath() {
		bin, err := install(ctx, "rabbitmq-server", RabbitVersion)
		return filepath.Join(bin, "rabbitmq-server"), filepath.Join(bin, "epmd"), err
	}
	if server, err = exec.LookPath("rabbitmq-server"); err != nil {
		return "", "", err
	}
	// What Linux distributions put in /usr/sbin is a wrapper that insists on the system's own rabbitmq user.
	if unwrapped := "/usr/lib/rabbitmq/bin/rabbitmq-server"; filepath.Dir(server) == "/usr/sbin" && OnPath(unwrapped) {
		server = unwrapped
	}
	epmd, err = exec.LookPath("epmd")
	return server, epmd, err
}

// rabbitEnvironment points every file of the node into dir, and drops settings meant for another node.
func rabbitEnvironment(dir, erlangBin, port, epmdPort string) ([]string, error) {
	distributionPort, err := freePort()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(dir, "rabbitmq.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "listeners.tcp.1 = %s:%s\n", loopback, port), 0o600); err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "RABBITMQ_") || strings.HasPrefix(entry, "ERL_")
	})
	return append(env,
		"PATH="+erlangBin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+dir, // for the Erlang cookie
		"ERL_EPMD_PORT="+epmdPort,
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}", // reaches helper nodes too
		"ERL_CRASH_DUMP_SECONDS=0",
		"RUNNING_UNDER_SYSTEMD=true", // the script then becomes the broker, so that signals reach it
		"RABBITMQ_NODENAME=oncebox@localhost",
		"RABBITMQ_DIST_PORT="+distributionPort,
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // several nodes must not be pinned to the same cores
		"RABBITMQ_LOGS=-",
		"RABBITMQ_CONFIG_FILE="+config,
		"RABBITMQ_CONFIG_FILES="+filepath.Join(dir, "conf.d"),
		"RABBITMQ_CONF_ENV_FILE="+filepath.Join(dir, "rabbitmq-env.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE="+filepath.Join(dir, "advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"),
		"RABBITMQ_LOG_BASE="+filepath.Join(dir, "log"),
	), nil
}
