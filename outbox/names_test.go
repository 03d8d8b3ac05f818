package outbox_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

func TestOddEntriesAndNamesOfEventsAreDataOrAnError(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	entries := []string{"a", "$ne", "a.b", "a\x00b", "a\x00c", `{"$gt":""}`, "$$ROOT", strings.Repeat("é", 512)}
	want, got := map[string][]int64{}, map[string][]int64{}
	for version := range int64(2) {
		for _, entry := range entries {
			_, err := pots.PourOne.Call(t.Context(), operation.Request{ID: chain.New(), Entry: entry}, func(ctx context.Context) error {
				require.ErrorIs(t, outbox.EmitFor(ctx, entry+"\xff", "poured", 1), outbox.ErrInvalidEvent)
				return outbox.EmitFor(ctx, entry, "$set.a", map[string]string{"$a.\x00": "\x00"})
			})
			require.NoError(t, err)
			want[entry] = append(want[entry], version+1)
		}
	}
	for _, e := range drain(t, pots) {
		require.Equal(t, `tea.pots.$set.a {"$a.\u0000":"\u0000"}`, e.Label+" "+string(e.Payload))
		got[e.Entry] = append(got[e.Entry], e.Version)
	}
	require.Equal(t, want, got)
	require.Empty(t, drain(t, pots))
}
