package codec_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

func roundTrip[T any](t rapid.TB, value T) bson.RawValue {
	t.Helper()
	c, err := codec.For[T](new(codec.Plans))
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := c.Encode(&value)
	var decoded T
	if err == nil {
		err = errors.Join(encoded.Validate(), c.Decode(encoded, &decoded))
	}
	if err != nil || !reflect.DeepEqual(decoded, value) {
		t.Fatalf("%#v came back as %#v, %v", value, decoded, err)
	}
	return encoded
}

type cents struct{ n int64 }

func (c cents) MarshalJSON() ([]byte, error)     { return json.Marshal(map[string]int64{"n": c.n}) }
func (c *cents) UnmarshalJSON(text []byte) error { return json.Unmarshal(text[5:len(text)-1], &c.n) }

type tree struct{ Children []*tree }

type Base struct {
	Kind string `json:"kind"`
}

func TestValuesComeBackEqual(t *testing.T) {
	decimal, _ := bson.ParseDecimal128("1.10")
	roundTrip(t, map[netip.Addr]cents{netip.MustParseAddr("::1"): {math.MaxInt64}})
	roundTrip(t, []*big.Int{big.NewInt(-7), new(big.Int).Lsh(big.NewInt(1), 100), new(big.Int).Lsh(big.NewInt(1), 1000), nil})
	roundTrip(t, *big.NewRat(1, 3))
	roundTrip(t, uuid.New())
	roundTrip(t, []json.Number{"1", "0.1", "1.50", "1e400", "12345678901234567890.123456789012345678901234567890"})
	roundTrip(t, json.RawMessage(`{"z":[true,null,"\u0000"],"$date":1.0}`))
	roundTrip(t, []time.Time{{}, time.UnixMilli(-1).UTC()})
	roundTrip(t, tree{[]*tree{{}, {Children: []*tree{}}}})
	roundTrip(t, []float64{math.Inf(1), math.SmallestNonzeroFloat64, 1 << 63})
	roundTrip(t, []any{1, int64(2), 2.5, "x", nil, []byte{1}, map[string]any{}, bson.NewObjectID()})
	roundTrip(t, struct {
		ID     bson.ObjectID
		Amount bson.Decimal128
		When   bson.DateTime
		D      bson.D
		M      bson.M
		Raw    bson.Raw
		NoRaw  bson.Raw
		Took   time.Duration
	}{bson.NewObjectID(), decimal, 5, bson.D{{Key: "b", Value: "c"}}, bson.M{"a": "b"}, document.New(0).Int("a", 1).Done(), nil, time.Nanosecond})
}

func TestGeneratedValuesComeBackEqual(t *testing.T) {
	type value struct {
		Int8    int8
		Int     int
		Uint    uint64
		Float32 float32
		Float64 float64
		Text    string
		Bytes   []byte
		Array   [2]uint8
		ByInt   map[int64]*bool
		ByUint  map[uint64][]string
	}
	rapid.Check(t, func(t *rapid.T) { roundTrip(t, rapid.Make[value]().Draw(t, "value")) })
}

func TestTagsNameFields(t *testing.T) {
	got := roundTrip(t, struct {
		*Base
		Untagged int
		JSON     int            `json:"viaJSON"`
		Both     int            `json:"shown" bson:"stored"`
		Private  int            `json:"-" bson:"private"`
		Skipped  int            `json:"-"`
		Empty    string         `json:"empty,omitempty"`
		Rest     map[string]int `bson:",inline"`
	}{Base: &Base{"k"}, Private: 4, Rest: map[string]int{"more": 1}})
	text, _ := codec.AppendJSON(nil, got)
	if want := `{"kind":"k","untagged":0,"viaJSON":0,"stored":0,"private":4,"more":1}`; string(text) != want {
		t.Fatalf("got %s, want %s", text, want)
	}
}

type writeOnly struct{}

func (writeOnly) MarshalText() ([]byte, error) { return nil, nil }

func refusal[T any](value T) error {
	c, err := codec.For[T](new(codec.Plans))
	if err == nil {
		_, err = c.Encode(&value)
	}
	return err
}

func reading[T any](value any) error {
	kind, data, _ := bson.MarshalValue(value)
	c, _ := codec.For[T](new(codec.Plans))
	return c.Decode(bson.RawValue{Type: kind, Value: data}, new(T))
}

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	loop := &tree{}
	loop.Children = []*tree{loop}
	var self any
	self = &self
	for want, err := range map[string]error{
		`"Inner.hidden": it is unexported`: refusal(struct{ Inner []struct{ hidden int } }{}),
		"nothing for a chan":               refusal(struct{ C chan int }{}),
		"nothing for a complex":            refusal([]any{1i}),
		"which error to read back":         refusal(struct{ Err error }{}),
		"not the matching unmarshaler":     refusal(writeOnly{}),
		"cannot name a BSON member":        refusal(map[float64]int{}),
		"contains NUL":                     refusal(map[string]int{"a\x00": 1}),
		"levels deep":                      refusal(loop),
		"refers to itself":                 refusal(self),
		"two fields have this name": refusal(struct {
			Base
			Kind string
		}{}),
		"double does not fit a Go int64":     reading[int64](1.5),
		"does not fit a Go int8":             reading[int8](300),
		"does not fit a Go uint":             reading[uint](-1),
		"does not fit a Go float64":          reading[float64](int64(1<<53 + 1)),
		"3 elements do not fit a Go [2]int":  reading[[2]int]([]int{1, 2, 3}),
		`"kind": this BSON boolean does not`: reading[Base](bson.M{"kind": true}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// labelled embeds a marshaler and overrides it.
type labelled[T any] struct {
	time.Time
	label T
}

func (l labelled[T]) MarshalJSON() ([]byte, error)     { return json.Marshal(l.label) }
func (l *labelled[T]) UnmarshalJSON(text []byte) error { return json.Unmarshal(text, &l.label) }

type halfOwn struct {
	time.Time
	N int
}

func (h halfOwn) MarshalJSON() ([]byte, error) { return json.Marshal(h.N) }

func TestAnEmbeddedMarshalerSpeaksOnlyForItself(t *testing.T) {
	for want, got := range map[string]bson.RawValue{
		`"own"`:                  roundTrip(t, labelled[string]{label: "own"}),
		`"0001-01-01T00:00:00Z"`: roundTrip(t, struct{ time.Time }{}),
		`{"time":"0001-01-01T00:00:00Z","n":1}`: roundTrip(t, struct {
			time.Time
			N int
		}{N: 1}),
	} {
		if text, _ := codec.AppendJSON(nil, got); string(text) != want {
			t.Errorf("got %s, want %s", text, want)
		}
	}
	if err := refusal(halfOwn{}); err == nil || !strings.Contains(err.Error(), "not the matching unmarshaler") {
		t.Errorf("a marshaler whose unmarshaler is only promoted: got %v", err)
	}
}

func TestAKeptInputsTimesComeBackExactly(t *testing.T) {
	type input struct {
		At, Plain time.Time
		Loose     any
	}
	at := time.Date(2024, 3, 1, 23, 30, 0, 123456789, time.FixedZone("", -5*3600))
	c, _ := codec.For[input](new(codec.Plans))
	sent, got := input{at, time.UnixMilli(1).UTC(), at}, input{}
	encoded, err := c.EncodeInput(&sent)
	err = errors.Join(err, c.Decode(encoded, &got))
	want, _ := json.Marshal(sent)
	if text, _ := json.Marshal(got); err != nil || string(text) != string(want) || document.Get(encoded.Value, "plain").Type != bson.TypeDateTime {
		t.Fatalf("got %s, %v, want %s", text, err, want)
	}
}

func TestAnInputsNumbersMayBeSpeltAnyWay(t *testing.T) {
	type input struct {
		Cents int64
		Rate  float64
	}
	c, _ := codec.For[input](&codec.Plans{Purpose: codec.Inspection})
	for text, want := range map[string]*input{
		`{"cents":1e2,"rate":1.5e-1}`:                {100, 0.15},
		`{"cents":100.0,"rate":0.10000000000000001}`: {100, 0.1},
		`{"cents":1.5e0}`:                            nil,
		`{"cents":1e30}`:                             nil,
	} {
		var got input
		value, err := codec.FromJSON([]byte(text))
		if err = errors.Join(err, c.Decode(value, &got)); (err != nil) != (want == nil) || want != nil && got != *want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}
