package commit

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

// Probe asks what [Engine.Start] asks first, and writes nothing. A server
// without transactions gives [ErrNoTransactions].
func Probe(ctx context.Context, client *mongo.Client) (sharded bool, err error) {
	e := &Engine{admin: Durable(client, "admin")}
	err = e.greet(ctx)
	return e.Sharded(), err
}

// CheckKeyed refuses the options of a collection in which a read by _id would
// not be exact, or a transaction could not write.
func CheckKeyed(name string, options bson.Raw) error {
	if document.Get(options, "collation").Type != 0 {
		return fmt.Errorf("collection %s has a default collation, under which different ids can be equal; recreate it without one", name)
	}
	for _, kind := range []string{"capped", "timeseries", "viewOn"} {
		if option := document.Get(options, kind); option.Type != 0 && (option.Type != bson.TypeBoolean || option.Boolean()) {
			return fmt.Errorf("collection %s was created with %q, so a transaction cannot write to it; recreate it as a plain collection", name, kind)
		}
	}
	return nil
}
