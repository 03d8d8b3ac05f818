package document_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

func fromJSON(t *testing.T, text string) (doc bson.Raw) {
	require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &doc))
	return doc
}

func TestEditsNameOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	before := fromJSON(t, `{"n": 1, "in": {"x": 1, "y": 2}, "list": [1, 2], "odd": {"a.b": 1}, "$top": 1}`)
	for after, want := range map[string]string{
		`{"$top": 1, "odd": {"a.b": 1}, "list": [1, 2], "in": {"y": 3, "x": 1}, "n": 1}`:   "[in.y]",
		`{"z": 1, "a": 1, "in": {"x": 1}, "list": [1, 3], "odd": {"a.b": 1}, "$top": 1}`:   "[n in.y list a z]",
		`{"n": 1.0, "in": {"x": 1, "y": 2}, "list": [1, 2], "odd": {"a.b": 2}, "$top": 1}`: "[n odd]",
		`{"n": 1, "in": {"x": 1, "y": 2}, "list": [1, 2], "odd": {"a.b": 1}, "$top": 2}`:   "a replacement",
	} {
		edits, exact := document.Edits(before, document.Align(before, fromJSON(t, after)))
		var paths []string
		for _, edit := range edits {
			paths = append(paths, edit.Path)
		}
		require.Equal(t, want, map[bool]string{true: fmt.Sprint(paths), false: "a replacement"}[exact], after)
	}
}

func TestEquivalentIgnoresOnlyTheOrderOfMembers(t *testing.T) {
	t.Parallel()
	doc := fromJSON(t, `{"a": 1, "list": [{"x": 1, "y": 2}, 3]}`)
	for other, want := range map[string]bool{
		`{"list": [{"y": 2, "x": 1}, 3], "a": 1}`: true,
		`{"a": 1, "list": [3, {"x": 1, "y": 2}]}`: false,
		`{"a": 1, "list": [{"x": 2, "y": 1}, 3]}`: false,
		`{"b": 1, "list": [{"x": 1, "y": 2}, 3]}`: false,
	} {
		require.Equal(t, want, document.Equivalent(doc, fromJSON(t, other)), other)
	}
}
