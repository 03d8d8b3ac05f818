package commit

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const wireVersion8 = 25

// server is what the deployment said about itself.
type server struct {
	sharded atomic.Bool
	// noBulk is set if one command cannot write to several collections.
	noBulk   atomic.Bool
	greeting atomic.Pointer[greeting]
}

type greeting struct {
	server, asked time.Time
	election      bson.ObjectID
}

func (e *Engine) greet(ctx context.Context) error {
	var hello struct {
		SetName        string        `bson:"setName"`
		Msg            string        `bson:"msg"`
		MaxWireVersion int           `bson:"maxWireVersion"`
		LocalTime      time.Time     `bson:"localTime"`
		ElectionID     bson.ObjectID `bson:"electionId"`
	}
	asked := time.Now()
	if err := e.admin.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello); err != nil {
		return err
	}
	sharded := hello.Msg == "isdbgrid"
	if hello.SetName == "" && !sharded {
		return fmt.Errorf("%w: MongoDB is a standalone server; start it with --replSet and run rs.initiate(), one member is enough", ErrNoTransactions)
	}
	e.server.sharded.Store(sharded)
	if hello.MaxWireVersion < wireVersion8 {
		e.server.noBulk.Store(true)
	}
	e.server.greeting.Store(&greeting{hello.LocalTime, asked, hello.ElectionID})
	return nil
}

// Election names the primary's term as it was last seen. A mongos does not tell it.
func (e *Engine) Election() bson.ObjectID { return e.server.greeting.Load().election }

// Unchallenged asks whether there has been no election since the one given.
func (e *Engine) Unchallenged(ctx context.Context, election bson.ObjectID) (bool, error) {
	if e.Sharded() {
		return true, nil
	}
	err := Persist(Outside(ctx), e.greet)
	return e.Election() == election, err
}

// Sharded reports whether the server is a mongos.
func (e *Engine) Sharded() bool { return e.server.sharded.Load() }

// Now is the later of the host's time and the server's, to the millisecond.
// The server's clock expires records, so a slow host must not date them.
func (e *Engine) Now() time.Time {
	now := time.Now()
	if reading := e.server.greeting.Load(); reading != nil {
		if server := reading.server.Add(now.Sub(reading.asked)); server.UnixMilli() > now.UnixMilli() {
			now = server
		}
	}
	return time.UnixMilli(now.UnixMilli()).UTC()
}
