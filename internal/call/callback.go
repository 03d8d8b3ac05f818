package call

import (
	"cmp"
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
)

// Callback calls a Once callback. The driver asks its context for a session
// before each command, and that is when the call gets a transaction of its own.
func (r *Run) Callback(ctx context.Context, callback func(context.Context) error) error {
	r.callback = true
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return r.handle(&lendingContext{ctx, r, cancel}, callback)
}

type lendingContext struct {
	context.Context
	run    *Run
	cancel context.CancelFunc
}

func (c *lendingContext) Value(key any) any {
	if mongostore.IsSessionKey(key) {
		return c.lend().Value(key)
	}
	return c.Context.Value(key)
}

// lend returns a context with the session for the driver's next command. The tracked
// changes so far are written first, so that the command sees them.
func (c *lendingContext) lend() context.Context {
	r := c.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		// Sessions are reused, so a context kept too long would otherwise write into another call's transaction.
		return mongostore.Outside(c.Context)
	}
	changes, err := r.documents.Changes()
	r.lent, r.failure = true, cmp.Or(r.failure, err)
	if tx := r.Attempt().Lend(c.Context, changes); tx != nil {
		return tx.Lend(c.Context)
	}
	c.cancel()
	return r.Service.Store.Refuse(c.Context)
}

// Transaction returns a context in the transaction of a callback that has used the
// driver. Unlike the callback's own, it does not write the tracked changes first.
func (r *Run) Transaction(ctx context.Context) context.Context {
	ctx = mongostore.Outside(ctx)
	if tx := r.Attempt().Lend(ctx, nil); tx != nil {
		return tx.Lend(ctx)
	}
	return r.Service.Store.Refuse(ctx)
}

// UsedDriver reports whether the callback has sent commands of its own.
func (r *Run) UsedDriver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lent
}

// Claim holds the _id of the call's record while the callback runs. A duplicate in
// another process then conflicts here, and waits for the first reply without
// running. Claim returns the server's cluster time.
func (r *Run) Claim(ctx context.Context) (bson.Raw, error) {
	tx, err := r.Attempt().Claim(ctx, record.Absent(r.Service.inbox, string(r.id))...)
	if err != nil {
		return nil, err
	}
	return mongo.SessionFromContext(tx.Lend(ctx)).ClusterTime(), nil
}
