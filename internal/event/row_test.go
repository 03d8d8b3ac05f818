package event_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/event"
)

// Whatever document the server holds, it is an event that survives being stored again, or damage that says why.
func FuzzParse(f *testing.F) {
	at := time.UnixMilli(1_800_000_000_000)
	sound := event.Row{ID: "a-1", Label: "tea.pots.poured", Stream: "entry:a", Version: 2, Position: 1, Entry: "a", Payload: `{"n":1}`, At: at, Hops: 3, Traceparent: "00"}
	f.Add([]byte(sound.Document()))
	for _, seed := range []bson.M{
		{"_id": "parked", "stream": "entry:a", "attempts": 10.0, "error": "no", "served": bson.A{"journal"}, "due": at, "parked": at},
		{"_id": "abandoned", "abandoned": at, "expires": nil},
		{"_id": "damaged", "stream": "entry:a", "at": "soon", "attempts": bson.NewDecimal128(0, 1), "parked": at},
		{"_id": 7, "version": 1.5},
	} {
		doc, err := bson.Marshal(seed)
		require.NoError(f, err)
		f.Add(doc)
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		// The server stores only well-formed BSON.
		if bson.Raw(doc).Validate() != nil || bson.Unmarshal(doc, new(bson.D)) != nil {
			return
		}
		row := event.Parse(doc)
		if row.Damage != nil {
			require.ErrorContains(t, row.Damage, row.Error)
			require.NotEmpty(t, row.Error)
			require.Empty(t, row.Label+row.Payload, "half an event must not be published")
			return
		}
		again := event.Parse(row.Document())
		require.NoError(t, again.Damage)
		require.Equal(t, row.Document(), again.Document())
	})
}
