package mongostore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/store"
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

func (s *Store) greet(ctx context.Context) error {
	var hello struct {
		SetName        string        `bson:"setName"`
		Msg            string        `bson:"msg"`
		MaxWireVersion int           `bson:"maxWireVersion"`
		LocalTime      time.Time     `bson:"localTime"`
		ElectionID     bson.ObjectID `bson:"electionId"`
	}
	asked := time.Now()
	if err := s.admin.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello); err != nil {
		return err
	}
	sharded := hello.Msg == "isdbgrid"
	if hello.SetName == "" && !sharded {
		return fmt.Errorf("%w: MongoDB is a standalone server; start it with --replSet and run rs.initiate(), one member is enough", store.ErrNoTransactions)
	}
	s.server.sharded.Store(sharded)
	if hello.MaxWireVersion < wireVersion8 {
		s.server.noBulk.Store(true)
	}
	s.server.greeting.Store(&greeting{hello.LocalTime, asked, hello.ElectionID})
	return nil
}

// Probe asks what [Store.Start] asks first, and writes nothing. A server
// without transactions gives [store.ErrNoTransactions].
func Probe(ctx context.Context, client *mongo.Client) (sharded bool, err error) {
	s := &Store{admin: Durable(client, "admin")}
	err = s.greet(ctx)
	return s.Sharded(), err
}

// election names the primary's term as it was last seen.
func (s *Store) election() bson.ObjectID { return s.server.greeting.Load().election }

// Sharded reports whether the server is a mongos.
func (s *Store) Sharded() bool { return s.server.sharded.Load() }

// Now is the later of the host's time and the server's, to the millisecond.
// The server's clock expires records, so a slow host must not date them.
func (s *Store) Now() time.Time {
	now := time.Now()
	if reading := s.server.greeting.Load(); reading != nil {
		if server := reading.server.Add(now.Sub(reading.asked)); server.UnixMilli() > now.UnixMilli() {
			now = server
		}
	}
	return time.UnixMilli(now.UnixMilli()).UTC()
}
