package tracked_test

import (
	"context"
	"fmt"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

// patience bounds a call that must finish. It is shorter than the minute after which
// MongoDB ends a transaction, so a call that waits for that fails its test.
const patience = 45 * time.Second

// Account serves both as a tracked document and as a manifest's entity.
type Account struct {
	ID      string `json:"id" bson:"_id"`
	Balance int64  `json:"balance" bson:"balance"`
	// Moves counts the calls that changed the account, and TopUps the cents that other programs added.
	Moves  int64  `json:"moves" bson:"moves,omitempty"`
	TopUps int64  `json:"topUps" bson:"topUps,omitempty"`
	Frozen bool   `json:"frozen" bson:"frozen,omitempty"`
	Owner  string `json:"owner" bson:"owner,omitempty"`
	Limits Limits `json:"limits" bson:"limits,omitempty"`
}

type Limits struct {
	Daily int64 `json:"daily" bson:"daily"`
	Used  int64 `json:"used" bson:"used"`
}

func (l Limits) IsZero() bool { return l == Limits{} }

var errRefused = inbox.Refuse("REFUSED")

// shop is one instance of a service that tracks a collection of accounts.
type shop struct {
	t        testing.TB
	db       *mongo.Database
	box      *inbox.Box
	plain    *mongo.Collection
	accounts *inbox.Collection[Account]
}

// newShop opens the first instance on a new database, which holds the given accounts.
func newShop(t testing.TB, accounts ...Account) *shop {
	s := openShop(t, oncetest.Database(t), inbox.Config{})
	insert(t, s.plain, accounts...)
	return s
}

func openShop(t testing.TB, db *mongo.Database, config inbox.Config) *shop {
	box, err := inbox.Open(t.Context(), db.Collection("orders"), config)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		require.NoError(t, box.Close(ctx))
	})
	s := &shop{t: t, db: db, box: box, plain: db.Collection("accounts")}
	s.accounts = track[Account](s, s.plain)
	return s
}

// another opens a further instance on the same database.
func (s *shop) another() *shop { return openShop(s.t, s.db, inbox.Config{}) }

func track[T any](s *shop, collection *mongo.Collection) *inbox.Collection[T] {
	s.t.Helper()
	tracked, err := inbox.Track[T](s.t.Context(), s.box, collection)
	require.NoError(s.t, err)
	return tracked
}

// ask makes a call. Its callback may use [must] and [inside], whose failures become the call's error.
func ask[Out any](s *shop, id chain.ID, callback func(context.Context) (Out, error)) (Out, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	return inbox.Once(ctx, s.box, "test", id, func(ctx context.Context) (_ Out, err error) {
		defer func() {
			switch cause := recover().(type) {
			case nil:
			case error:
				err = fmt.Errorf("%w\n%s", cause, debug.Stack())
			default:
				panic(cause)
			}
		}()
		return callback(ctx)
	})
}

// try makes a new call that has no reply.
func (s *shop) try(callback func(context.Context) error) error {
	_, err := ask(s, chain.New(), func(ctx context.Context) (bool, error) { return true, callback(ctx) })
	return err
}

// commit makes a new call, which must succeed.
func (s *shop) commit(callback func(context.Context)) {
	s.t.Helper()
	require.NoError(s.t, s.try(func(ctx context.Context) error { callback(ctx); return nil }))
}

// deposit is the simplest change of a tracked document.
func (s *shop) deposit(ctx context.Context, id string, cents int64) error {
	account, err := s.accounts.Get(ctx, id)
	if err == nil {
		account.Balance += cents
	}
	return err
}

func (s *shop) balance(id string) int64 { return read[Account](s.t, s.plain, id).Balance }

func (s *shop) records() int { return count(s.t, s.db.Collection("orders_inbox")) }

// inside makes assertions in a callback, where ending the test's goroutine would leave the call unfinished.
var inside = require.New(panicking{})

type panicking struct{}

func (panicking) Errorf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }

func (panicking) FailNow() {}

// must is for use in a callback of [ask].
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func insert[T any](t testing.TB, collection *mongo.Collection, documents ...T) {
	t.Helper()
	if len(documents) > 0 {
		require.NoError(t, errorOf(collection.InsertMany(t.Context(), documents)))
	}
}

func byID(id any) bson.M { return bson.M{"_id": bson.M{"$eq": id}} }

func read[T any](t testing.TB, collection *mongo.Collection, id any) (document T) {
	t.Helper()
	require.NoError(t, collection.FindOne(t.Context(), byID(id)).Decode(&document))
	return document
}

func count(t testing.TB, collection *mongo.Collection) int {
	t.Helper()
	n, err := collection.CountDocuments(t.Context(), bson.M{})
	require.NoError(t, err)
	return int(n)
}

// parse reads a document in Extended JSON.
func parse(t testing.TB, text string) (document bson.Raw) {
	t.Helper()
	require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &document))
	return document
}
