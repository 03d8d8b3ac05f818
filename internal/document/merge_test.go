package document_test

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

func TestMergeKeepsWhatTheTypeDoesNotKnow(t *testing.T) {
	// In each case the type does not know x.
	for name, c := range map[string][4]string{
		"a field set, one removed": {`{"a":1,"x":1,"b":1}`, `{"a":1,"b":1}`, `{"a":2}`, `{"a":2,"x":1}`},
		"a zero left alone":        {`{"a":1.0}`, `{"a":1,"b":0}`, `{"a":1,"b":0}`, `{"a":1.0}`},
		"a struct that was empty":  {`{"s":{"x":1}}`, `{}`, `{"s":{"a":1}}`, `{"s":{"x":1,"a":1}}`},
		"edited in place":          {`{"l":[{"n":1,"x":1},{"n":2,"x":2}]}`, `{"l":[{"n":1},{"n":2}]}`, `{"l":[{"n":2},{"n":2}]}`, `{"l":[{"n":2,"x":1},{"n":2,"x":2}]}`},
		"all edited, one added":    {`{"l":[{"n":1,"x":1},{"n":2,"x":2}]}`, `{"l":[{"n":1},{"n":2}]}`, `{"l":[{"n":5},{"n":6},{"n":7}]}`, `{"l":[{"n":5,"x":1},{"n":6,"x":2},{"n":7}]}`},
		"renamed in place":         {`{"l":[{"k":"a","x":1}]}`, `{"l":[{"k":"a"}]}`, `{"l":[{"k":"b"}]}`, `{"l":[{"k":"b","x":1}]}`},
		"a queue":                  {`{"l":[{"n":1,"x":1},{"n":2,"x":2}]}`, `{"l":[{"n":1},{"n":2}]}`, `{"l":[{"n":2},{"n":3}]}`, `{"l":[{"n":2,"x":2},{"n":3}]}`},
		"one removed, next edited": {`{"l":[{"k":"a","n":1,"x":1},{"k":"b","n":1,"x":2}]}`, `{"l":[{"k":"a","n":1},{"k":"b","n":1}]}`, `{"l":[{"k":"b","n":2}]}`, `{"l":[{"k":"b","n":2,"x":2}]}`},
		"another id is new":        {`{"l":[{"id":1,"x":1}]}`, `{"l":[{"id":1}]}`, `{"l":[{"id":2}]}`, `{"l":[{"id":2}]}`},
		"edited and sorted":        {`{"l":[{"n":1,"x":1},{"n":2,"x":2},{"n":3,"x":3}]}`, `{"l":[{"n":1},{"n":2},{"n":3}]}`, `{"l":[{"n":9},{"n":3},{"n":1}]}`, `{"l":[{"n":9,"x":2},{"n":3,"x":3},{"n":1,"x":1}]}`},
		"one of two edited, moved": {`{"l":[{"n":1,"x":1},{"n":2,"x":2}]}`, `{"l":[{"n":1},{"n":2}]}`, `{"l":[{"n":2},{"n":1}]}`, `{"l":[{"n":2,"x":2},{"n":1,"x":1}]}`},
		"statuses move on":         {`{"l":[{"s":"new","t":"a","x":1},{"s":"paid","t":"b","x":2}]}`, `{"l":[{"s":"new","t":"a"},{"s":"paid","t":"b"}]}`, `{"l":[{"s":"paid","t":"a"},{"s":"sent","t":"b"}]}`, `{"l":[{"s":"paid","t":"a","x":1},{"s":"sent","t":"b","x":2}]}`},
		"a like one in front":      {`{"l":[{"s":"new","t":"a","n":1,"x":1}]}`, `{"l":[{"s":"new","t":"a","n":1}]}`, `{"l":[{"s":"new","t":"b","n":1},{"s":"new","t":"a","n":2}]}`, `{"l":[{"s":"new","t":"b","n":1},{"s":"new","t":"a","n":2,"x":1}]}`},
		"a status is no name":      {`{"l":[{"s":"new","sku":"a","x":1},{"s":"paid","sku":"b","x":2}]}`, `{"l":[{"s":"new","sku":"a"},{"s":"paid","sku":"b"}]}`, `{"l":[{"s":"paid","sku":"b"},{"s":"new","sku":"c"}]}`, `{"l":[{"s":"paid","sku":"b","x":2},{"s":"new","sku":"c"}]}`},
		"a numeric reference":      {`{"l":[{"userId":1,"n":1,"x":1},{"userId":2,"n":1,"x":2}]}`, `{"l":[{"userId":1,"n":1},{"userId":2,"n":1}]}`, `{"l":[{"userId":2,"n":5}]}`, `{"l":[{"userId":2,"n":5,"x":2}]}`},
		"lists in lists":           {`{"l":[[{"n":1,"x":1}]]}`, `{"l":[[{"n":1}]]}`, `{"l":[[{"n":2}]]}`, `{"l":[[{"n":2,"x":1}]]}`},
	} {
		var docs [3]bson.Raw
		for i := range docs {
			if err := bson.UnmarshalExtJSON([]byte(c[i]), false, &docs[i]); err != nil {
				t.Fatal(err)
			}
		}
		got, err := bson.MarshalExtJSON(document.Merge(docs[0], docs[1], docs[2]), false, false)
		if err != nil || string(got) != c[3] {
			t.Errorf("%s: got %s, %v, want %s", name, got, err, c[3])
		}
	}
}
