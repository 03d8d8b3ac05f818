package commit

import (
	"cmp"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// maxPaths is where an entity is replaced whole, since the server's time for an update grows with the square of its paths.
const maxPaths = 1000

// statement is one write of a transaction, and the job to ask about it if it fails.
type statement struct {
	Write
	job    *Job
	entity bool
}

// plan turns a group into statements. Consecutive changes to one entry become
// one write, unless MongoDB might have refused a state in between. Versions
// need no filter if the transaction has checked them.
func (e *Engine) plan(ctx context.Context, group []*Job, checked bool) []statement {
	type run struct {
		Change
		first *Job
	}
	runs := make([]run, 0, len(group))
	endingIn := make(map[*State]int, len(group))
	var judged *judgedFields
	for _, job := range group {
		for _, change := range job.Changes {
			i, continues := endingIn[change.Before]
			if continues && judged == nil {
				judged = e.judgedFields(ctx)
			}
			if continues && !judged.touchedBy(change) {
				runs[i].After = change.After
			} else {
				i, runs = len(runs), append(runs, run{change, job})
			}
			endingIn[change.After] = i
		}
	}
	// Rivals that write in one order meet first at the same entry, so only one of them fails.
	// A call of several entries keeps its own order, which a unique index may depend on.
	if !slices.ContainsFunc(group, func(job *Job) bool { return len(job.Changes) > 1 }) {
		slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.After.ID, b.After.ID) })
	}
	statements := make([]statement, 0, len(runs)+len(group))
	for _, r := range runs {
		statements = append(statements, statement{e.entityWrite(r.Change, checked), r.first, true})
	}
	for _, job := range group {
		for _, write := range job.Writes {
			statements = append(statements, statement{write, job, false})
		}
	}
	// The server batches neighbouring inserts, and before 8.0 each stretch is a command.
	slices.SortStableFunc(statements, func(a, b statement) int {
		return cmp.Or(cmp.Compare(a.Collection, b.Collection), cmp.Compare(a.verb, b.verb))
	})
	return statements
}

// entityWrite sets only the members that changed: it is less to send and to
// replicate, and spares what someone set meanwhile without raising VERSION.
func (e *Engine) entityWrite(change Change, checked bool) Write {
	before, after := change.Before.Doc, change.After.Doc
	if before == nil {
		return Insert(e.Name, after)
	}
	match := document.New(80).String("_id", change.After.ID)
	if version := document.Get(before, VersionField); !checked {
		version.Type = cmp.Or(version.Type, bson.TypeNull) // which also matches a missing member
		match.Value(VersionField, version)
	}
	filter := match.Done()

	var removed []string
	operators := document.New(96).Open("$set")
	paths := 0
	for name, value := range document.Changes(before, after) {
		if paths++; paths > maxPaths {
			return Update(e.Name, filter, after)
		}
		if value.Type == 0 {
			removed = append(removed, string(name))
		} else if string(name) != UpdatedField {
			operators.Copy(name, value)
		}
	}
	// Also if it is the same millisecond, since a contest's lock has overwritten it.
	operators.Value(UpdatedField, document.Get(after, UpdatedField)).Close()
	if len(removed) > 0 {
		operators.Open("$unset")
		for _, name := range removed {
			operators.Bool(name, true)
		}
		operators.Close()
	}
	return Update(e.Name, filter, operators.Done())
}
