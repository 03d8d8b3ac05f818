// Package steprun runs the steps of a call against its record.
//
// A [Store] belongs to a component. It opens a [Run] for each arrival, and the
// run begins a [Scope] each time that the handler is called.
//
// Invariants:
//   - A step is sent only after a write that names it is durable.
//   - There is no record until the first step. That write also proves that the
//     inbox lacks the call, and a commit with no steps proves that there is no record.
//   - Every write names the lease, and a run's writes are made one at a time.
//   - A halted run sends nothing and commits nothing.
package steprun

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

// Limits that reach users are documented where package step exports them.
const (
	MaxChanging = 8
	MaxReads    = 32
	MaxAnswer   = 1 << 20
	MaxInput    = 4 << 20
	// maxFieldNames bounds a request's fingerprint, at about 1,500 fields.
	maxFieldNames = 64 << 10
	// maxSealed keeps a record within one document.
	maxSealed = 14 << 20
)

// Settings are a component's, with the defaults filled in.
type Settings struct {
	Keys                     steprecord.Keys
	Application, Environment string
	ResumeAfter, SweepEvery  time.Duration
	// Alert, if set, is told of a run that has been unfinished for a day.
	Alert func(*steprecord.Run)
	// Resume has, for each operation with steps, how to call it without its caller.
	Resume map[string]Resumer
}

// Resumer makes a recorded call again.
type Resumer func(context.Context, *steprecord.Run, steprecord.Input) error

// Store is the step records of one running component.
type Store struct {
	Settings
	service *call.Service
	name    store.Namespace
	records steprecord.Collection
	sweeper sweeper
	// running counts the runs that are open.
	running atomic.Int64
	// strayed has the operations that have been seen off their paths.
	strayed sync.Map
}

// Start creates the collection and starts the background work.
func Start(ctx context.Context, service *call.Service, settings Settings) (*Store, error) {
	s := &Store{Settings: settings, service: service, name: service.Namespace(steprecord.Suffix)}
	if err := service.Store.CreateKeyed(ctx, s.name); err != nil {
		return nil, err
	}
	s.records = steprecord.Open(service.Store.Database(), service.Collection)
	if err := s.startSweeping(); err != nil {
		return nil, fmt.Errorf("the metrics of steps: %w", err)
	}
	return s, nil
}

// Stop ends the background work. drain waits for the component's calls, among
// them the runs being finished; what it leaves is cut short.
func (s *Store) Stop(ctx context.Context, drain func(context.Context) error) error {
	s.sweeper.stop()
	err := drain(ctx)
	s.sweeper.cutShort()
	return err
}

// read returns nil if there is no record.
func (s *Store) read(ctx context.Context, id string, linearizable bool) (*steprecord.Run, error) {
	read := s.service.Engine.Read
	if linearizable {
		read = s.service.Engine.Snapshot
	}
	found, err := read(ctx, store.StringKey(s.name, id))
	if err != nil || found[0] == nil {
		return nil, err
	}
	run, err := steprecord.Parse(found[0])
	if err != nil {
		return nil, fmt.Errorf("%w: run %q: %w", ErrParked, id, err)
	}
	return run, nil
}
