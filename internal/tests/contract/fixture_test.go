package contract_test

import (
	"context"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
	"github.com/oncebox/oncebox/oncetest"
)

// subject is a store with two collections. In strict, email is unique, and a
// validator refuses a negative n and any field that it does not list.
type subject struct {
	*testing.T
	store.Store
	database      string
	plain, strict store.Namespace
}

func newSubject(t *testing.T, database string) subject {
	return subject{T: t, database: database, plain: store.NamespaceOf(database, "orders"), strict: store.NamespaceOf(database, "wallets")}
}

// onBoth runs a test against each store.
func onBoth(t *testing.T, test func(subject)) {
	t.Parallel()
	t.Run("in memory", func(t *testing.T) {
		s := newSubject(t, "db")
		s.Store = memstore.Store{Database: memstore.NewDatabase(map[store.Namespace]memstore.Rules{s.strict: {
			Unique: "email", Validator: func(doc bson.Raw) bool { return doc.Lookup("n").AsInt64() >= 0 },
		}})}
		test(s)
	})
	t.Run("on MongoDB", func(t *testing.T) {
		db := oncetest.Database(t)
		s, privileged := newSubject(t, db.Name()), admin.Of(t, db)
		validator := doc(`{"$jsonSchema": {"additionalProperties": false, "properties": {"_id": {}, "email": {}, "n": {"minimum": 0}}}}`)
		require.NoError(t, privileged.CreateCollection(t.Context(), "wallets", options.CreateCollection().SetValidator(validator)))
		_, err := privileged.Collection("wallets").Indexes().CreateOne(t.Context(), mongo.IndexModel{
			Keys: doc(`{"email": 1}`), Options: options.Index().SetUnique(true).SetSparse(true),
		})
		require.NoError(t, err)
		opened := mongostore.New(db, "orders", store.NewTasks(), zerolog.Nop(), func(string) {})
		t.Cleanup(func() { require.NoError(t, opened.Close(context.Background())) })
		require.NoError(t, opened.Start(t.Context()))
		require.NoError(t, opened.CreateKeyed(t.Context(), s.plain))
		require.NoError(t, opened.Ensure(t.Context(), store.NamespaceOf(db.Name(), store.MarkersCollection)))
		s.Store = opened
		test(s)
	})
}

func doc(extendedJSON string) bson.Raw {
	var raw bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(extendedJSON), false, &raw); err != nil {
		panic(err)
	}
	return raw
}

func keys(namespace store.Namespace, docs ...bson.Raw) (keys []store.Key) {
	for _, doc := range docs {
		keys = append(keys, store.StoredKey(namespace, doc))
	}
	return keys
}

func compared(write store.Write) store.Write {
	write.Compare = true
	return write
}

func (s subject) begin() store.Transaction {
	tx, err := s.Begin(s.Context(), nil)
	require.NoError(s, err)
	return tx
}

// open makes writes, and leaves their transaction open.
func (s subject) open(writes ...store.Write) store.Transaction {
	s.Helper()
	tx := s.begin()
	require.NoError(s, tx.Write(s.Context(), writes))
	return tx
}

// try makes writes in a transaction of their own.
func (s subject) try(writes ...store.Write) error {
	return s.finish(s.begin(), writes...)
}

func (s subject) finish(tx store.Transaction, writes ...store.Write) error {
	if err := tx.Write(s.Context(), writes); err != nil {
		tx.Abort(s.Context(), err)
		return err
	}
	return tx.Commit(s.Context())
}

func (s subject) commit(writes ...store.Write) {
	s.Helper()
	require.NoError(s, s.try(writes...))
}

// shows checks the very bytes that a reader has under a document's key. want may be nil.
func (s subject) shows(reader store.Reader, namespace store.Namespace, keyed, want bson.Raw) {
	s.Helper()
	docs, err := reader.Read(s.Context(), keys(namespace, keyed))
	require.NoError(s, err)
	got := docs[store.StoredKey(namespace, keyed)]
	require.Equal(s, []byte(want), []byte(got), "got %s, want %s", got, want)
}
