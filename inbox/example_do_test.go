package inbox_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func ExampleDo() {
	ctx := context.Background()
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		panic(err)
	}
	defer server.Stop()
	box, err := inbox.Open(ctx, server.NewDatabase().Collection("orders"), inbox.Config{})
	if err != nil {
		panic(err)
	}

	for _, tea := range []string{"sencha", "sencha", "assam"} {
		call := inbox.Call{Operation: "place", ID: chain.Of("user-7", "key-1"), Digest: tea}
		reply, err := inbox.Do(ctx, box, call, func(context.Context) (string, error) { return "ordered " + tea, nil })
		fmt.Printf("%q replayed=%t changed=%t\n", reply.Output, reply.Replayed, errors.Is(err, inbox.ErrInputChanged))
	}
	// Output:
	// "ordered sencha" replayed=false changed=false
	// "ordered sencha" replayed=true changed=false
	// "" replayed=false changed=true
}
