package record_test

import (
	"errors"
	"math/big"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/record"
)

type reply struct {
	Cents int64            `json:"cents"`
	Huge  *big.Int         `json:"huge"`
	At    time.Time        `json:"at"`
	Lines []map[uint]uint8 `json:"lines"`
	Data  []byte           `json:"data"`
	Loose any              `json:"loose"`
}

// Whatever document the server holds, a replay is a reply or a named error.
func FuzzReplay(f *testing.F) {
	replies, err := codec.For[reply](new(codec.Plans))
	if err != nil {
		f.Fatal(err)
	}
	call := record.Identity{ID: "id", Operation: "charge", Entry: "pot", Digest: "d"}
	for _, out := range []reply{{}, {5, big.NewInt(9), time.Now(), []map[uint]uint8{{1: 2}}, []byte("x"), []any{1.5, map[string]any{"a": nil}}}} {
		stored, _, err := record.Store(out, replies, codec.Rewrite{})
		if err != nil {
			f.Fatal(err)
		}
		f.Add([]byte(call.Document(stored, time.Now(), time.Hour)))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		// The server stores only well-formed BSON.
		if bson.Raw(doc).Validate() != nil || bson.Unmarshal(doc, new(bson.D)) != nil {
			return
		}
		_, err := record.Replay(call, doc, replies)
		if err != nil && !errors.Is(err, record.ErrDamaged) && !errors.Is(err, record.ErrIdentityReused) && !errors.Is(err, record.ErrInputChanged) {
			t.Fatal(err)
		}
	})
}
