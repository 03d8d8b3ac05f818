package main

import "time"

func mainRows() []row {
	noneSlow := oncebox.varied("oncebox-none-slow", func(w *workload) { w.sleep = 0 })

	return []row{{
		name: "callers/1", title: "1 caller",
		work:    workload{callers: 1},
		sides:   []side{oncebox, tight, toa},
		targets: []target{faster(1, toa), {figure: commands, relation: atMost, bound: 3}},
	}, {
		name: "callers/16", title: "16 callers",
		work:    workload{callers: 16},
		sides:   []side{oncebox, tight},
		targets: []target{faster(1.5, tight)},
	}, {
		name: "callers/64", title: "64 callers",
		sides:   []side{oncebox, tight, toa, ceiling},
		targets: []target{faster(3, tight), {figure: p99, relation: under, bound: 1, against: tight.name}},
	}, {
		name: "callers/256", title: "256 callers",
		work:    workload{callers: 256},
		sides:   []side{oncebox, tight, ceiling},
		targets: []target{faster(5, tight)},
	}, {
		name: "hot", title: "64 callers, one entry",
		work:    workload{entries: 1},
		sides:   []side{oncebox, tight, toa},
		targets: []target{faster(25, tight), {figure: p99, relation: under, bound: 0.05, against: tight.name}},
	}, {
		name: "zipf", title: "64 callers, Zipf-distributed entries",
		work:    workload{zipf: true},
		sides:   []side{oncebox, tight},
		targets: []target{faster(5, tight)},
	}, {
		name: "instances/spread", title: "64 callers, 4 instances",
		work:    workload{instances: 4},
		sides:   []side{oncebox, oncebox.pinned(), tight},
		targets: []target{faster(2, tight), noneStarved},
	}, {
		name: "instances/hot", title: "64 callers, 4 instances, one entry",
		work:    workload{instances: 4, entries: 1},
		sides:   []side{oncebox, oncebox.pinned(), tight},
		targets: []target{faster(8, tight), noneStarved},
	}, {
		name: "duplicates/1", title: "1 caller, all duplicates",
		work:    workload{callers: 1, kind: duplicates},
		sides:   []side{oncebox, findOne},
		targets: []target{{figure: commands, relation: atMost, bound: 1}},
	}, {
		name: "duplicates/64", title: "64 callers, all duplicates",
		work:    workload{kind: duplicates},
		sides:   []side{oncebox, findOne},
		targets: []target{faster(3, findOne)},
	}, {
		name: "assignments", title: "64 callers, assignments",
		work:    workload{kind: assignments},
		sides:   []side{oncebox, tight},
		targets: []target{faster(3, tight)},
	}, {
		name: "creations", title: "64 callers, creating transitions",
		work:    workload{kind: creations},
		sides:   []side{oncebox, tight},
		targets: []target{faster(3, tight)},
	}, {
		name: "once", title: "64 callers, inbox.Once",
		sides:   []side{once, tight},
		targets: []target{faster(0.85, tight)},
	}, {
		name: "slow", title: "64 callers, 1 handler in 100 sleeps 200 ms",
		work:    workload{sleep: 200 * time.Millisecond},
		sides:   []side{oncebox, noneSlow},
		targets: []target{{figure: p99, relation: atMost, bound: 2, against: noneSlow.name}},
	}}
}
