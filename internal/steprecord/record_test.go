package steprecord_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/steprecord"
)

// Whatever document the server holds, each part of it is what was sealed at that place or a named error,
// and the record can be written back.
func FuzzParse(f *testing.F) {
	keys, err := steprecord.NewKeys([][]byte{bytes.Repeat([]byte{1}, steprecord.KeySize)})
	require.NoError(f, err)
	kind, text, err := bson.MarshalValue(bson.M{"cents": 500})
	require.NoError(f, err)
	value, at := bson.RawValue{Type: kind, Value: text}, time.UnixMilli(1_800_000_000_000)
	run := &steprecord.Run{ID: "id", Operation: "buy", Entry: "ada", State: steprecord.InDoubt, Started: at, Seed: []byte("seed"), Due: at, Steps: []steprecord.Step{}}
	f.Add([]byte(run.Document()))
	run.Steps = []steprecord.Step{{Name: "charge", Kind: steprecord.Keyed, ResendBy: at}, {Name: "ship", Kind: steprecord.Unkeyed, Outcome: steprecord.Unknown}}
	vault := keys.Vault(run)
	vault.SealInput(steprecord.Input{Value: value})
	vault.SealRequest(0, "charge", "", value)
	vault.SealAnswer(0, steprecord.Answer{Value: value})
	vault.SealRequest(1, "ship", "", value)
	f.Add([]byte(run.Document()))
	run.Steps[0], run.Steps[1], run.Input = run.Steps[1], run.Steps[0], run.Input[:5]
	f.Add([]byte(run.Document()))

	f.Fuzz(func(t *testing.T, doc []byte) {
		// The server stores only well-formed BSON.
		if bson.Raw(doc).Validate() != nil || bson.Unmarshal(doc, new(bson.D)) != nil {
			return
		}
		readable := func(err error) bool {
			if err != nil {
				require.ErrorIs(t, err, steprecord.ErrUnreadable)
			}
			return err == nil
		}
		run, err := steprecord.Parse(doc)
		if !readable(err) {
			return
		}
		vault := keys.Vault(run)
		if input, err := vault.Input(); readable(err) {
			require.Equal(t, value, input.Value)
			require.Equal(t, []string{"id", "buy", "ada"}, []string{run.ID, run.Operation, run.Entry})
		}
		for i, step := range run.Steps {
			if request, err := vault.Request(i); readable(err) {
				require.Equal(t, step.Name, request.Key)
				require.Empty(t, request.Differing(value))
			}
			if answer, err := vault.Answer(i); readable(err) {
				require.Equal(t, value, answer.Value)
				require.Zero(t, i)
			}
		}
		require.NoError(t, run.Pass(0, at).Validate())
		_, err = steprecord.Parse(run.Document())
		require.NoError(t, err)
	})
}
