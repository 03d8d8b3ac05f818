package tracked_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// change is an event of a change stream.
type change struct {
	OperationType     string `bson:"operationType"`
	DocumentKey       bson.M `bson:"documentKey"`
	FullDocument      bson.M `bson:"fullDocument"`
	UpdateDescription struct {
		Updated bson.M   `bson:"updatedFields"`
		Removed []string `bson:"removedFields"`
	} `bson:"updateDescription"`
}

// fields names all that was written or removed.
func (c change) fields() []string {
	return slices.Concat(c.UpdateDescription.Removed,
		slices.Collect(maps.Keys(c.UpdateDescription.Updated)), slices.Collect(maps.Keys(c.FullDocument)))
}

// watch returns a function that lists the changes of a collection from now until it is called.
func watch(t *testing.T, collection *mongo.Collection) func() []change {
	stream, err := collection.Watch(t.Context(), mongo.Pipeline{})
	require.NoError(t, err)
	return func() (changes []change) {
		defer stream.Close(t.Context())
		const last = "end of the stream"
		insert(t, collection, bson.M{"_id": last})
		for {
			require.True(t, stream.Next(t.Context()), "the stream ended: %v", stream.Err())
			var next change
			require.NoError(t, stream.Decode(&next))
			if next.DocumentKey["_id"] == last {
				return changes
			}
			changes = append(changes, next)
		}
	}
}
