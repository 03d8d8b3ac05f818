package gateway

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
)

// Whatever output a record holds, its replay is a response that could have been recorded, or a named error.
func FuzzRecordedResponse(f *testing.F) {
	responses, err := codec.For[response](new(codec.Plans))
	require.NoError(f, err)
	for _, seed := range []response{
		{Status: 201, Headers: []field{{"Vary", [][]byte{[]byte("Accept")}, true}, {Name: "Date"}}, Body: []byte("\x00\xff")},
		{Status: 204}, {}, {Status: 103}, {Status: 1000},
	} {
		stored, err := responses.Encode(&seed)
		require.NoError(f, err)
		f.Add(stored.Value)
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		// The server stores only well-formed BSON.
		var members bson.D
		if bson.Raw(output).Validate() != nil || bson.Unmarshal(output, &members) != nil {
			return
		}
		output, err := bson.Marshal(members)
		if err != nil {
			return
		}
		call, w := record.Identity{ID: "id"}, httptest.NewRecorder()
		recorded, err := record.Replay(call, call.Document(document.Value(output), time.Now(), time.Hour), responses)
		if err == nil {
			err = recorded.replay(w, call.ID)
		}
		if err != nil {
			require.ErrorIs(t, err, inbox.ErrDamagedRecord)
			require.Empty(t, w.Header())
			return
		}
		require.True(t, w.Code >= http.StatusOK && w.Code < http.StatusBadRequest, w.Code)
		require.Equal(t, string(recorded.Body), w.Body.String())
	})
}
