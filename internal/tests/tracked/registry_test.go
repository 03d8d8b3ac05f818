package tracked_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/oncetest"
)

// Grade is stored as a letter, but only by [gradeRegistry].
type Grade int

func gradeRegistry() *bson.Registry {
	registry := bson.NewRegistry()
	registry.RegisterTypeEncoder(reflect.TypeFor[Grade](), bson.ValueEncoderFunc(func(_ bson.EncodeContext, w bson.ValueWriter, v reflect.Value) error {
		return w.WriteString(string(rune('a' + v.Int())))
	}))
	registry.RegisterTypeDecoder(reflect.TypeFor[Grade](), bson.ValueDecoderFunc(func(_ bson.DecodeContext, r bson.ValueReader, v reflect.Value) error {
		letter, err := r.ReadString()
		if err == nil {
			v.SetInt(int64(letter[0] - 'a'))
		}
		return err
	}))
	return registry
}

func TestARegistryIsFollowed(t *testing.T) {
	t.Parallel()
	type Graded struct {
		ID    Grade `bson:"_id"`
		Grade Grade
	}
	first, second := Graded{0, 1}, Graded{0, 2}
	t.Run("of the client", func(t *testing.T) {
		sameAsDriver(t, oncetest.Connect(t, oncetest.Database(t), options.Client().SetRegistry(gradeRegistry())), first, second)
	})
	t.Run("of the collection", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), first, second, options.Collection().SetRegistry(gradeRegistry()))
	})
	t.Run("in ids and filters", func(t *testing.T) {
		s := newShop(t)
		plain := s.db.Collection("graded", options.Collection().SetRegistry(gradeRegistry()))
		insert(t, plain, first)
		graded := track[Graded](s, plain)
		s.commit(func(ctx context.Context) {
			found := must(graded.FindOne(ctx, bson.M{"grade": Grade(1)}))
			inside.Same(found, must(graded.Get(ctx, Grade(0))))
			inside.Same(found, must(graded.GetMany(ctx, []Grade{0}))[0])
		})
	})
}

func TestBSONOptionsAreFollowed(t *testing.T) {
	t.Parallel()
	type Sensitive struct {
		ID     string `bson:"_id"`
		Named  int64  `json:"json_name"`
		List   []int
		Map    map[string]int
		Bytes  []byte
		Any    any
		Time   time.Time
		Struct struct{ N int } `bson:",omitempty"`
	}
	empty := Sensitive{ID: "a"}
	full := Sensitive{"a", 1, []int{1}, map[string]int{"x": 1}, []byte{1}, bson.M{"x": bson.M{"y": 1}}, time.Unix(1e9, 0), struct{ N int }{1}}
	for name, chosen := range map[string]*options.BSONOptions{
		"JSON tags":    {UseJSONStructTags: true},
		"nil as empty": {NilSliceAsEmpty: true, NilMapAsEmpty: true, NilByteSliceAsEmpty: true},
		"small":        {IntMinSize: true, OmitZeroStruct: true},
		"omit empty":   {OmitEmpty: true},
		"decoding":     {DefaultDocumentM: true, UseLocalTimeZone: true},
	} {
		t.Run(name+" of the client", func(t *testing.T) {
			sameAsDriver(t, oncetest.Connect(t, oncetest.Database(t), options.Client().SetBSONOptions(chosen)), empty, full)
		})
		t.Run(name+" of the collection", func(t *testing.T) {
			sameAsDriver(t, oncetest.Database(t), full, empty, options.Collection().SetBSONOptions(chosen))
		})
	}
}

func TestAnObjectIDReadAsHexStaysAnObjectID(t *testing.T) {
	t.Parallel()
	s, id := newShop(t), bson.NewObjectID()
	insert(t, s.plain, bson.M{"_id": id, "owner": id, "balance": int64(1)})
	accounts := track[Account](s, s.db.Collection(s.plain.Name(), options.Collection().SetBSONOptions(&options.BSONOptions{ObjectIDAsHexString: true})))
	s.commit(func(ctx context.Context) {
		account := must(accounts.Get(ctx, id))
		inside.Equal(id.Hex(), account.ID)
		account.Balance++
	})
	require.Equal(t, bson.M{"_id": id, "owner": id, "balance": int64(2)}, read[bson.M](t, s.plain, id))
}
