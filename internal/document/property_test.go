package document_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

// The owner of the documents declares every field in its exact BSON type, and writes with the driver.
type (
	ownerLine struct {
		SKU    string
		Qty    int32
		Weight float64
		Price  bson.Decimal128
		Seller bson.ObjectID
		Token  bson.Binary
		Due    string
		Counts map[string]int64
		Extra  any `bson:",omitempty"`
	}
	ownerOrder struct {
		Total             int64
		Readers           []bson.ObjectID
		Open, Done        []ownerLine
		Current, Previous *ownerLine
		Extra             bson.D
	}
)

// The handler's types know only some of the fields, and hold most in other types than they are stored in.
type (
	handlerLine struct {
		SKU    string
		Qty    int64
		Weight int
		Price  decimal.Decimal
		Seller string
		Token  uuid.UUID
		Due    time.Time
		Counts map[string]int
	}
	handlerOrder struct {
		Total             int
		Readers           []string
		Open, Done        []handlerLine
		Current, Previous *handlerLine
	}
)

func everyType() []any {
	id := bson.ObjectID{11: 1}
	return []any{
		1.5, "text", bson.D{{Key: "a", Value: int32(1)}}, bson.A{"a"}, bson.Binary{Subtype: 0x80, Data: []byte{1}}, bson.Undefined{}, id, true,
		bson.DateTime(1), bson.Null{}, bson.Regex{Pattern: "a", Options: "i"}, bson.DBPointer{DB: "a", Pointer: id}, bson.JavaScript("1"), bson.Symbol("s"),
		bson.CodeWithScope{Code: "1", Scope: bson.D{}}, int32(1), bson.Timestamp{T: 1}, int64(1), bson.NewDecimal128(1, 1), bson.MinKey{}, bson.MaxKey{},
	}
}

// editor makes each edit twice: as the handler, and as the owner would.
type editor struct {
	*rand.Rand
	owner   ownerOrder
	handler handlerOrder
	lines   int
}

func (e *editor) newLine() (ownerLine, handlerLine) {
	e.lines++
	o, h := ownerLine{SKU: fmt.Sprint("sku-", e.lines)}, handlerLine{SKU: fmt.Sprint("sku-", e.lines)}
	for field := range 7 {
		e.editLine(&o, &h, field)
	}
	return o, h
}

// editLine leaves the line's text alone if field is under 4.
func (e *editor) editLine(o *ownerLine, h *handlerLine, field int) {
	n := 1 + e.IntN(3)
	switch field {
	case 0:
		o.Qty, h.Qty = int32(n), int64(n)
	case 1:
		o.Weight, h.Weight = float64(n), n
	case 2:
		h.Price = decimal.New(int64(e.IntN(10000)), -2)
		o.Price, _ = bson.ParseDecimal128(h.Price.String())
	case 3:
		o.Counts, h.Counts = map[string]int64{"a": int64(n)}, map[string]int{"a": n}
		for range e.IntN(4) {
			key := strconv.Itoa(e.IntN(9))
			o.Counts[key], h.Counts[key] = 7, 7
		}
	case 4:
		o.Seller = bson.ObjectID{11: byte(n)}
		h.Seller = o.Seller.Hex()
	case 5:
		h.Token = uuid.UUID{15: byte(n)}
		o.Token = bson.Binary{Subtype: bson.TypeBinaryUUID, Data: slices.Clone(h.Token[:])}
	case 6:
		h.Due = time.Unix(int64(n)*86400, 0).UTC()
		o.Due = h.Due.Format(time.RFC3339)
	}
}

// edit returns true if the edit leaves no room for doubt when it is the only one.
func (e *editor) edit() (plain bool) {
	o, h := &e.owner, &e.handler
	at, kind := e.IntN(max(len(o.Open), 1)), e.IntN(10)
	switch {
	case kind == 0:
		o.Total, h.Total = o.Total+1, h.Total+1
	case kind == 1:
		reader := bson.ObjectID{0: byte(e.IntN(256))}
		o.Readers, h.Readers = append(o.Readers[1:], reader), append(h.Readers[1:], reader.Hex())
	case kind == 2 || len(o.Open) == 0:
		ownerLine, handlerLine := e.newLine()
		o.Open, h.Open = slices.Insert(o.Open, at, ownerLine), slices.Insert(h.Open, at, handlerLine)
	case kind == 3:
		o.Done, h.Done = append(o.Done, o.Open[at]), append(h.Done, h.Open[at])
		fallthrough
	case kind == 4:
		o.Open, h.Open = slices.Delete(o.Open, at, at+1), slices.Delete(h.Open, at, at+1)
	case kind == 5:
		slices.Reverse(o.Open)
		slices.Reverse(h.Open)
	case kind == 6 && o.Current.Extra != nil:
		ownerLine, handlerLine := e.newLine()
		plain = o.Previous == nil // or else the new line may pass for an edit of the previous one
		o.Previous, o.Current, h.Previous, h.Current = o.Current, &ownerLine, h.Current, &handlerLine
		return plain
	case kind == 7:
		e.editLine(o.Current, h.Current, e.IntN(7))
	default:
		field := e.IntN(7)
		e.editLine(&o.Open[at], &h.Open[at], field)
		return field < 4
	}
	return true
}

func newEditor(seed uint64) *editor {
	e, extras := &editor{Rand: rand.New(rand.NewPCG(seed, 0))}, everyType()
	line := func() ownerLine {
		l, _ := e.newLine()
		l.Extra = bson.A{l.SKU, extras[e.IntN(len(extras))]}
		return l
	}
	e.owner = ownerOrder{Readers: []bson.ObjectID{{1}, {2}}, Current: new(line()), Done: []ownerLine{line()}}
	for range 1 + e.IntN(4) {
		e.owner.Open = append(e.owner.Open, line())
	}
	if e.IntN(2) == 0 {
		e.owner.Previous = new(line())
	}
	for i, value := range extras {
		e.owner.Extra = append(e.owner.Extra, bson.E{Key: strconv.Itoa(i), Value: value})
	}
	return e
}

// sorted makes a document comparable whatever order the driver wrote its maps in.
func sorted(value bson.RawValue) string {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		return value.String()
	}
	members := map[string]string{}
	for name, member := range document.Members(value.Value) {
		members[string(name)] = sorted(member)
	}
	text := value.Type.String() + " {\n"
	for _, name := range slices.Sorted(maps.Keys(members)) {
		text += name + ": " + members[name] + "\n"
	}
	return text + "}"
}

// A merge may refuse, but what it returns is always what the owner would have stored.
func TestMergeStoresWhatTheDriverWould(t *testing.T) {
	const seeds = 4000
	handlers, err := codec.For[handlerOrder](new(codec.Plans))
	require.NoError(t, err)
	shape, refused := codec.ShapeOf[handlerOrder](codec.OwnNames), 0
	for seed := range uint64(seeds) {
		e := newEditor(seed)
		stored := marshal(t, e.owner)
		require.NoError(t, handlers.Decode(document.Value(stored), &e.handler))
		before, err := handlers.Encode(&e.handler)
		require.NoError(t, err)
		plain := e.edit()
		for range e.IntN(4) {
			_, plain = e.edit(), false
		}
		after, err := handlers.Encode(&e.handler)
		require.NoError(t, err)

		merged, err := document.Merge(stored, before.Value, after.Value, shape)
		if err != nil && !plain {
			require.ErrorContains(t, err, `.extra" is not in the Go type`, "seed %d", seed)
			refused++
			continue
		}
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, sorted(document.Value(marshal(t, e.owner))), sorted(document.Value(merged)), "seed %d", seed)
	}
	t.Logf("%d of %d edits were refused", refused, seeds)
	require.Less(t, refused, seeds/4)
}

// arbitrary draws from few names and values, so that unrelated documents often look alike.
func arbitrary(r *rand.Rand, depth int, unknown bool) (stored, seen any) {
	switch kind := r.IntN(8); {
	case depth == 0 || depth < 4 && kind < 3:
		storedDoc, seenDoc := bson.D{}, bson.D{}
		for _, i := range r.Perm(4)[:r.IntN(4)] {
			name := []string{"a", "b", "c", "id"}[i]
			stored, seen := arbitrary(r, depth+1, unknown)
			storedDoc, seenDoc = append(storedDoc, bson.E{Key: name, Value: stored}), append(seenDoc, bson.E{Key: name, Value: seen})
		}
		if unknown && r.IntN(2) == 0 {
			storedDoc = append(storedDoc, bson.E{Key: "x", Value: r.IntN(3)})
		}
		return storedDoc, seenDoc
	case depth < 4 && kind < 5:
		storedList, seenList := bson.A{}, bson.A{}
		for range r.IntN(4) {
			stored, seen := arbitrary(r, depth+1, unknown)
			storedList, seenList = append(storedList, stored), append(seenList, seen)
		}
		return storedList, seenList
	}
	value := []any{nil, 0, 1, 2, "", "s", "t"}[r.IntN(7)]
	return value, value
}

func TestMergeOfAnyChangeReadsBackAsThatChange(t *testing.T) {
	unknownField, merges := regexp.MustCompile(`(?m)^x: .*\n`), 0
	for seed := range uint64(20_000) {
		r := rand.New(rand.NewPCG(seed, 0))
		stored, before := arbitrary(r, 0, true)
		_, after := arbitrary(r, 0, false)
		merged, err := document.Merge(marshal(t, stored), marshal(t, before), marshal(t, after), nil)
		if err != nil {
			require.ErrorContains(t, err, `.x" is not in the Go type`, "seed %d", seed)
			continue
		}
		merges++
		require.NoError(t, merged.Validate(), "seed %d", seed)
		require.Equal(t, sorted(document.Value(marshal(t, after))), unknownField.ReplaceAllString(sorted(document.Value(merged)), ""), "seed %d", seed)
	}
	require.Greater(t, merges, 15_000)
}
