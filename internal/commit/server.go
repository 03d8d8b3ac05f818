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
	// bulk is whether one command can write to several collections.
	bulk  atomic.Bool
	clock atomic.Pointer[clockReading]
}

type clockReading struct{ server, asked time.Time }

func (e *Engine) greet(ctx context.Context) error {
	var hello struct {
		SetName        string    `bson:"setName"`
		Msg            string    `bson:"msg"`
		MaxWireVersion int       `bson:"maxWireVersion"`
		LocalTime      time.Time `bson:"localTime"`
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
	e.server.bulk.Store(hello.MaxWireVersion >= wireVersion8)
	e.server.clock.Store(&clockReading{hello.LocalTime, asked})
	return nil
}

// Sharded reports whether the server is a mongos.
func (e *Engine) Sharded() bool { return e.server.sharded.Load() }

// Now is the later of the host's time and the server's, to the millisecond.
// The server's clock expires records, so a slow host must not date them.
func (e *Engine) Now() time.Time {
	now := time.Now()
	if reading := e.server.clock.Load(); reading != nil {
		if server := reading.server.Add(now.Sub(reading.asked)); server.UnixMilli() > now.UnixMilli() {
			now = server
		}
	}
	return time.UnixMilli(now.UnixMilli()).UTC()
}
