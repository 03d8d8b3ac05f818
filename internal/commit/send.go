package commit

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

// statementOverhead is more than the bytes that a command adds around a statement.
const statementOverhead = 64

// send tries a group once. An error means that nothing committed and some jobs are still pending.
func (e *Engine) send(ctx context.Context, group []*Job, about doubts) error {
	if group = e.depart(group); len(group) == 0 {
		return nil
	}
	about.versions = about.versions || manyUpdates(group)
	began := time.Now()
	err := e.transaction(ctx, func(inside context.Context, open *attempt) (err error) {
		written := make(chan struct{})
		e.queue.written.Store(&written)
		defer close(written)
		if group, err = e.weed(inside, group, about); err != nil {
			return err
		}
		return e.execute(inside, open, e.plan(ctx, group, about.versions))
	})
	if len(group) == 0 {
		return nil
	}
	if err == nil {
		e.queue.lastCommit.Store(int64(min(time.Since(began), suspectAfter)))
	}
	return e.land(group, err)
}

// land ends the jobs of a transaction that did or may have committed. Otherwise it returns the error.
func (e *Engine) land(group []*Job, err error) error {
	if err != nil && !errors.Is(err, ErrOutcomeUnknown) {
		e.turnBack(group)
		return err
	}
	for _, job := range group {
		if err == nil {
			announce(job.Writes)
		}
		job.Changes, job.Writes = nil, nil
	}
	e.finish(err, group...)
	return nil
}

// execute sends statements in as few commands as the server allows. The
// commands are built here because the driver's bulk writes encode every
// document again and drop the labels that say whether to retry.
func (e *Engine) execute(ctx context.Context, open *attempt, statements []statement) error {
	for _, s := range statements {
		if !slices.Contains(open.collections, s.Collection) {
			open.collections = append(open.collections, s.Collection)
		}
	}
	for len(statements) > 0 {
		bulk := !e.server.noBulk.Load()
		count, size := fitCommand(statements, bulk)
		batch := statements[:count]
		db, command := e.db, collectionCommand
		if bulk && !alike(batch[0], batch[count-1]) {
			db, command = e.admin, e.bulkCommand
		}
		err := Bounded(ctx, size, func(ctx context.Context) error {
			reply, err := db.RunCommand(ctx, []byte(command(batch, size))).Raw()
			return checkReply(batch, reply, err)
		})
		if db == e.admin && HasCode(err, codeCommandNotFound, codeCommandNotSupported) {
			// An 8.0 server still in 7.0's compatibility mode. The retry takes the older commands.
			e.server.noBulk.Store(true)
			return mongo.CommandError{Message: err.Error(), Labels: []string{labelTransient}}
		}
		if err != nil {
			return err
		}
		statements, open.holds = statements[count:], true
	}
	return nil
}

func alike(a, b statement) bool { return a.Collection == b.Collection && a.verb == b.verb }

func fitCommand(statements []statement, bulk bool) (count, size int) {
	const maxStatements = 50_000 // half of the server's limit
	for _, s := range statements {
		if count > 0 && (size+s.size() > MaxDocument || count == maxStatements || !bulk && !alike(s, statements[0])) {
			break
		}
		count, size = count+1, size+s.size()+statementOverhead
	}
	return count, size
}

var verbNames = [...]string{insert: "insert", update: "update", remove: "delete"}

func (e *Engine) bulkCommand(batch []statement, size int) bson.Raw {
	var collections []string
	command := document.New(size+256).Int("bulkWrite", 1).Bool("errorsOnly", true).OpenArray("ops")
	for i, s := range batch {
		if !slices.Contains(collections, s.Collection) {
			collections = append(collections, s.Collection)
		}
		command.Open(strconv.Itoa(i)).Int(verbNames[s.verb], int64(slices.Index(collections, s.Collection)))
		switch s.verb {
		case insert:
			command.Document("document", s.doc)
		case update:
			command.Document("filter", s.filter).Document("updateMods", s.doc)
		case remove:
			command.Document("filter", s.filter)
		}
		command.Close()
	}
	command.Close().OpenArray("nsInfo")
	for i, name := range collections {
		command.Open(strconv.Itoa(i)).String("ns", e.db.Name()+"."+name).Close()
	}
	return command.Close().Done()
}

func collectionCommand(batch []statement, size int) bson.Raw {
	verb := batch[0].verb
	list := [...]string{insert: "documents", update: "updates", remove: "deletes"}[verb]
	command := document.New(size+256).String(verbNames[verb], batch[0].Collection).OpenArray(list)
	for i, s := range batch {
		switch name := strconv.Itoa(i); verb {
		case insert:
			command.Document(name, s.doc)
		case update:
			command.Open(name).Document("q", s.filter).Document("u", s.doc).Close()
		case remove:
			command.Open(name).Document("q", s.filter).Int("limit", 1).Close()
		}
	}
	return command.Close().Done()
}

// checkReply reads the reply of either kind of command. Each statement must have found one document.
func checkReply(batch []statement, reply bson.Raw, err error) error {
	if failed, ok := errors.AsType[mongo.WriteException](err); ok && len(failed.WriteErrors) > 0 {
		first := failed.WriteErrors[0]
		return &statementError{&batch[min(first.Index, len(batch)-1)], first.Code, first.Message}
	}
	if err != nil {
		return err
	}
	number := func(doc []byte, name string) int {
		n, _ := document.Whole(document.Get(doc, name))
		return int(n)
	}
	for _, failed := range document.Members(reply.Lookup("cursor", "firstBatch").Value) {
		message, _ := document.Get(failed.Value, "errmsg").StringValueOK()
		return &statementError{&batch[min(number(failed.Value, "idx"), len(batch)-1)], number(failed.Value, "code"), message}
	}
	if number(reply, "n")+number(reply, "nInserted")+number(reply, "nMatched")+number(reply, "nDeleted") != len(batch) {
		return errMismatch
	}
	return nil
}
