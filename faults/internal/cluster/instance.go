package cluster

import (
	"sync/atomic"

	"github.com/oncebox/oncebox/faults/internal/service"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

// Instance is a service process, across its restarts.
type Instance struct {
	// Links are its own proxies, one to each server that it talks to.
	Links []*wire.Proxy

	config  service.Config
	process atomic.Pointer[service.Process]
}

// Name is the application name by which MongoDB knows the instance.
func (i *Instance) Name() string { return i.config.Name }

// Process returns the latest process, which may be dead.
func (i *Instance) Process() *service.Process { return i.process.Load() }

// Alive reports whether the latest process still exists.
func (i *Instance) Alive() bool {
	select {
	case <-i.Process().Done():
		return false
	default:
		return true
	}
}

// Respawn replaces a process that was killed.
func (i *Instance) Respawn() error {
	process, err := service.Spawn(i.config)
	if err == nil {
		i.process.Store(process)
	}
	return err
}

func (i *Instance) start() error {
	routes := service.Routes{}
	for advertised, addr := range i.config.Routes {
		link, err := wire.Start(addr)
		if err != nil {
			return err
		}
		i.Links, routes[advertised] = append(i.Links, link), link.Addr()
	}
	i.config.Routes = routes
	return i.Respawn()
}

func (i *Instance) stop() {
	if process := i.Process(); process != nil {
		process.Kill()
	}
	for _, link := range i.Links {
		link.Close()
	}
}
