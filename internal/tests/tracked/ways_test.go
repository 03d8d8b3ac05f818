package tracked_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const accountsManifest = `
name: accounts
entity:
  associated: %t
  properties:
    balance: {type: integer}
operations:
  one: {once: true, concurrency: retry, errors: [REFUSED]}
  create: {once: true, concurrency: retry}
  many: {concurrency: retry, errors: [REFUSED]}
`

// edit is a handler. It sets the place of an account that it only reads to nil.
type edit = func(ctx context.Context, accounts []*Account) error

// seen is an account as the committed run of a handler got it.
type seen struct{ Balance, Moves, TopUps int64 }

// teller is one instance of a service. It makes a new call to some accounts.
type teller func(change edit, ids ...string) ([]seen, error)

// bank is a database of accounts, which is served either by manifest operations or with tracked documents.
type bank struct {
	t          testing.TB
	db         *mongo.Database
	plain      *mongo.Collection
	byManifest bool
	// associated makes a missing account start out blank.
	associated bool
}

func newBank(t testing.TB, db *mongo.Database, byManifest bool) *bank {
	return &bank{t: t, db: db, plain: db.Collection("default_accounts"), byManifest: byManifest}
}

var ways = map[string]bool{"manifest": true, "tracked": false}

// bothWays runs a test on each kind of bank.
func bothWays(t *testing.T, name string, test func(*testing.T, *bank)) {
	for way, byManifest := range ways {
		t.Run(name+"/"+way, func(t *testing.T) {
			t.Parallel()
			test(t, newBank(t, oncetest.Database(t), byManifest))
		})
	}
}

// document is an account as another program stores it.
func (b *bank) document(id string, balance int64) bson.M {
	document := bson.M{"_id": id, "balance": balance}
	if b.byManifest {
		document["VERSION"] = 1
	}
	return document
}

func (b *bank) seed(balance int64, ids ...string) {
	var documents []bson.M
	for _, id := range ids {
		documents = append(documents, b.document(id, balance))
	}
	insert(b.t, b.plain, documents...)
}

func (b *bank) stored(id string) Account { return read[Account](b.t, b.plain, id) }

// update makes a plain write, which raises no version, and returns the account as it was just before.
func (b *bank) update(id string, update bson.M) (before Account) {
	b.t.Helper()
	require.NoError(b.t, b.plain.FindOneAndUpdate(b.t.Context(), byID(id), update).Decode(&before))
	return before
}

func (b *bank) instances(n int) (tellers []teller) {
	for range n {
		tellers = append(tellers, b.instance())
	}
	return tellers
}

func (b *bank) instance() teller {
	if b.byManifest {
		return b.manifestInstance()
	}
	s := openShop(b.t, b.db, inbox.Config{})
	tracked := track[Account](s, b.plain)
	return func(change edit, ids ...string) ([]seen, error) {
		return ask(s, chain.New(), func(ctx context.Context) ([]seen, error) {
			accounts, blank := make([]*Account, len(ids)), map[int]bool{}
			for i, id := range ids {
				var err error
				if accounts[i], err = tracked.Get(ctx, id); b.associated && isMissing(err) {
					accounts[i], blank[i] = &Account{ID: id}, true
				} else if err != nil {
					return nil, err
				}
			}
			reply, err := handle(ctx, accounts, change)
			for i := range blank {
				if err == nil && accounts[i] != nil {
					err = tracked.Insert(ctx, accounts[i])
				}
			}
			return reply, err
		})
	}
}

func (b *bank) component() *operation.Component {
	declared, err := manifest.Parse(fmt.Appendf(nil, accountsManifest, b.associated))
	require.NoError(b.t, err)
	return operation.NewComponent(b.db, declared, operation.Config{})
}

func (b *bank) manifestInstance() teller {
	component := b.component()
	many := operation.TransitionOfEntries(component, "many", handle)
	one := operation.Transition(component, "one", func(ctx context.Context, account *Account, change edit) ([]seen, error) {
		return handle(ctx, []*Account{account}, change)
	})
	eventtest.Start(b.t, component)
	return func(change edit, ids ...string) ([]seen, error) {
		ctx, cancel := context.WithTimeout(b.t.Context(), patience)
		defer cancel()
		if len(ids) == 1 {
			return one.Call(ctx, operation.Request{ID: chain.New(), Entry: ids[0]}, change)
		}
		return many.Call(ctx, operation.Request{ID: chain.New(), Entries: ids}, change)
	}
}

func handle(ctx context.Context, accounts []*Account, change edit) (reply []seen, _ error) {
	for _, account := range accounts {
		reply = append(reply, seen{account.Balance, account.Moves, account.TopUps})
	}
	return reply, change(ctx, accounts)
}

// addOne adds a cent to the first account, and only reads the others. It refuses if any of them is frozen.
func addOne(_ context.Context, accounts []*Account) error {
	for _, account := range accounts {
		if account.Frozen {
			return errRefused
		}
	}
	accounts[0].Balance++
	clear(accounts[1:])
	return nil
}

func isMissing(err error) bool { return errors.Is(err, inbox.ErrNotFound) }
