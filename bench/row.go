package main

import (
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// allRows is the table, in order. A file with rows of its own adds one line here.
func allRows(config settings) []row {
	return slices.Concat(
		mainRows(),
		trackedRows(),
		outboxRows(),
		extraRows(),
		soakRows(config.soak),
		httpRows(),
	)
}

// row is one line of work, done by each side in turn.
type row struct {
	// name is what -filter matches.
	name  string
	title string
	on    deployment
	work  workload
	// sides start with the product, which the targets are about.
	sides   []side
	targets []target
	// rounds, unless zero, overrides -rounds.
	rounds int
}

// byDefault reports whether the row runs when there is no filter.
func (r row) byDefault() bool { return !strings.HasPrefix(r.name, "extra/") && r.name != "soak" }

// side is one way to do a row's work.
type side struct {
	name string
	// open starts one instance on a client of its own. It is nil for a side whose measure makes no calls through one.
	open func(ctx context.Context, s *stage, db *mongo.Database) (serve, error)
	// vary, if set, changes the row's workload for this side.
	vary func(*workload)
	// measure, if set, takes the place of [stage.round]. Calls that it makes
	// other than through [stage.load] must be told to [stage.acknowledge].
	measure func(ctx context.Context, s *stage) (figures, error)
	// check, if set, runs after the check of balances and records.
	check func(ctx context.Context, s *stage) error
}

// serve makes one call, and returns once it is durable.
type serve func(ctx context.Context, c call) (receipt, error)

// varied returns the side under another name, with a change to its workload.
func (s side) varied(name string, vary func(*workload)) side {
	s.name, s.vary = name, vary
	return s
}

// pinned returns the product with each caller kept on one instance. Where each call
// picks an instance, the shares are equal even if one starves. Callers that stay put show it.
func (s side) pinned() side {
	return s.varied(pinnedName, func(w *workload) { w.pinned = true })
}

const pinnedName = "oncebox-pinned"

// noneStarved is the target of a row that has a pinned side.
var noneStarved = target{of: pinnedName, figure: leastShare, relation: atLeast, bound: 10}

// measured returns the side with a measure of its own.
func (s side) measured(measure func(context.Context, *stage) (figures, error)) side {
	s.measure = measure
	return s
}

// figures are what one round measured, by a name that includes the unit.
type figures map[string]float64

// These figures have columns. Any other is shown by name beside them.
const (
	rate     = "calls/s"
	p50      = "p50 ms"
	p99      = "p99 ms"
	commands = "commands/call"
	cpuTime  = "CPU µs/call"
)
