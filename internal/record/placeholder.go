package record

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
)

// placeholder is inserted and deleted in one transaction. That leaves nothing behind, fails
// with [commit.ErrGuard] if a document has the id, and keeps other transactions off the id
// until this one ends. A read would do none of this for a document written after its snapshot.
func placeholder(id string) bson.Raw { return document.New(len(id)+16).String("_id", id).Done() }

// Absent returns the writes of a placeholder, for a job to commit.
func Absent(collection, id string) []commit.Write {
	doc := placeholder(id)
	return []commit.Write{commit.Insert(collection, doc), commit.Delete(collection, doc)}
}

// Claim writes a placeholder now, in the transaction that ctx carries.
func Claim(ctx context.Context, collection *mongo.Collection, id string) error {
	doc := placeholder(id)
	_, err := collection.InsertOne(ctx, doc)
	if mongo.IsDuplicateKeyError(err) {
		return commit.ErrGuard
	}
	if err == nil {
		_, err = collection.DeleteOne(ctx, doc)
	}
	return err
}
