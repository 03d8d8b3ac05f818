package oncetest

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// dockerProbeTimeout is how long an engine has to answer before the next source of servers is tried.
const dockerProbeTimeout = 5 * time.Second

// dockerRuns reports whether a Docker engine answers.
func dockerRuns(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, dockerProbeTimeout)
	defer cancel()
	answered := make(chan bool, 1)
	go func() {
		// Testcontainers panics on some paths that find no engine, and ignores ctx on others.
		defer func() {
			_ = recover()
			close(answered)
		}()
		provider, err := testcontainers.NewDockerProvider()
		if err == nil {
			answered <- provider.Health(ctx) == nil // Health closes the provider
		}
	}()
	select {
	case ok := <-answered:
		return ok
	case <-ctx.Done():
		return false
	}
}

func mongoInDocker(ctx context.Context) (uri string, stop func(), err error) {
	const initiate = `try { rs.status() } catch { rs.initiate({_id: "rs0", members: [{_id: 0, host: "127.0.0.1:27017"}]}) }
		quit(db.hello().isWritablePrimary ? 0 : 1)`
	addr, stop, err := runContainer(ctx, "mongo:"+servers.MongoVersion, "27017/tcp",
		wait.ForExec([]string{"mongosh", "--quiet", "--eval", initiate}),
		testcontainers.WithCmd("--replSet", "rs0", "--wiredTigerCacheSizeGB", "0.5",
			"--setParameter", "enableTestCommands=1", "--setParameter", "ttlMonitorSleepSecs=1"))
	// The member knows itself by its port inside the container, so clients must not follow that address.
	return "mongodb://" + addr + "/?directConnection=true", stop, err
}

func rabbitInDocker(ctx context.Context) (url string, stop func(), err error) {
	addr, stop, err := runContainer(ctx, "rabbitmq:"+servers.RabbitVersion, "5672/tcp", wait.ForLog("Server startup complete"))
	return "amqp://guest:guest@" + addr + "/", stop, err
}

// runContainer publishes port on loopback alone. Testcontainers' reaper removes the container if we are killed.
func runContainer(ctx context.Context, image, port string, ready wait.Strategy, opts ...testcontainers.ContainerCustomizer) (addr string, stop func(), err error) {
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	c, err := testcontainers.Run(ctx, image, append(opts,
		testcontainers.WithExposedPorts(port),
		testcontainers.WithWaitStrategy(ready),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.PortBindings = network.PortMap{network.MustParsePort(port): {{HostIP: loopback, HostPort: "0"}}}
		}))...)
	stop = func() { _ = testcontainers.TerminateContainer(c, testcontainers.StopTimeout(0)) }
	var published network.Port
	if err == nil {
		published, err = c.MappedPort(ctx, port)
	}
	if err != nil {
		stop()
		return "", nil, fmt.Errorf("run %s in Docker: %w", image, err)
	}
	return netip.AddrPortFrom(loopback, published.Num()).String(), stop, nil
}
