package mongostore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// maxStatements is half of what the server takes in one command.
const maxStatements = 50_000

// Write implements [store.Transaction], in as few commands as the server allows.
func (t *transaction) Write(ctx context.Context, writes []store.Write) error {
	statements := make([]statement, len(writes))
	for i, write := range writes {
		if err := t.willWrite(ctx, write.Namespace); err != nil {
			return err
		}
		statements[i] = statementOf(write, t.takeLock(write))
	}
	for done := 0; done < len(statements); {
		count, size := fitCommand(statements[done:], !t.store.server.noBulk.Load())
		err := t.run(ctx, func(ctx context.Context) error { return t.send(ctx, statements[done:done+count], size) })
		// A conflict or an outage may be reported as one statement's error, but is not its fault.
		if refused, ok := errors.AsType[*statementError](err); ok && !errors.Is(err, store.ErrWriteConflict) && !errors.Is(err, store.ErrTemporary) {
			index := done + min(refused.index, count-1)
			return &store.WriteError{Index: index, Err: t.store.explain(ctx, statements[index].namespace, refused)}
		}
		if err != nil {
			return err
		}
		done, t.wrote = done+count, true
	}
	return nil
}

func fitCommand(statements []statement, bulk bool) (count, size int) {
	for _, s := range statements {
		if count > 0 && (size+s.size() > store.MaxDocument || count == maxStatements || !bulk && !s.alike(statements[0])) {
			break
		}
		count, size = count+1, size+s.size()
	}
	return count, size
}

func (t *transaction) send(ctx context.Context, batch []statement, size int) error {
	db, _ := t.store.locate(batch[0].namespace)
	command := collectionCommand
	bulk := slices.ContainsFunc(batch, func(s statement) bool { return !s.alike(batch[0]) })
	if bulk {
		db, command = t.store.admin, bulkCommand
	}
	err := Bounded(ctx, size, func(ctx context.Context) error {
		reply, err := db.RunCommand(ctx, []byte(command(batch, size))).Raw()
		return checkReply(reply, err, len(batch))
	})
	if bulk && HasCode(err, codeCommandNotFound, codeCommandNotSupported) {
		// An 8.0 server still in 7.0's compatibility mode. The retry takes the older commands.
		t.store.server.noBulk.Store(true)
		return store.Because(store.ErrTemporary, err)
	}
	return err
}

// statementError is the server's refusal of one statement of a command.
type statementError struct {
	index, code int
	message     string
	// keyPattern is that of the index which a duplicate met.
	keyPattern bson.Raw
}

func (e *statementError) ErrorCodes() []int { return []int{e.code} }
func (e *statementError) Error() string     { return fmt.Sprintf("code %d: %s", e.code, e.message) }

// checkReply reads the reply of either kind of command. Each statement must have found one document.
func checkReply(reply bson.Raw, err error, statements int) error {
	if failed, ok := errors.AsType[mongo.WriteException](err); ok && len(failed.WriteErrors) > 0 {
		first := failed.WriteErrors[0]
		return &statementError{first.Index, first.Code, first.Message, document.Get(first.Raw, "keyPattern").Value}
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
		return &statementError{number(failed.Value, "idx"), number(failed.Value, "code"), message, document.Get(failed.Value, "keyPattern").Value}
	}
	found := 0
	for _, count := range []string{"n", "nInserted", "nMatched", "nUpserted", "nDeleted"} {
		found += number(reply, count)
	}
	if found != statements {
		return store.ErrMismatch
	}
	return nil
}

// explain makes the error for the call whose write was refused. It leaves out
// the server's message about a duplicate, which quotes the value.
func (s *Store) explain(ctx context.Context, namespace store.Namespace, refused *statementError) error {
	_, collection := namespace.Split()
	if refused.code != codeDuplicateKey {
		return fmt.Errorf("MongoDB refused a write to %s with %w", collection, refused)
	}
	fields := fieldNames(refused.keyPattern)
	if slices.Equal(fields, []string{"_id"}) {
		return store.ErrMismatch
	}
	for _, index := range s.rulesOf(ctx, namespace).unique {
		if slices.Equal(fields, fieldNames(index.Key)) {
			return fmt.Errorf("%w: index %s of %s", store.ErrUnique, index.Name, collection)
		}
	}
	return fmt.Errorf("%w: the index on %q of %s", store.ErrUnique, fields, collection)
}

func fieldNames(doc bson.Raw) (names []string) {
	for name := range document.Members(doc) {
		names = append(names, string(name))
	}
	return names
}
