package steprecord

import (
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// Held is the filter of a runner's writes.
func (r *Run) Held() bson.Raw { return r.held().Done() }

// Unchanged is the filter of whoever takes the record from its runner, or from
// nobody. It matches only if there has been no write since the record was read.
func (r *Run) Unchanged() bson.Raw { return r.held().Time("until", r.Until).Done() }

func (r *Run) held() *document.Builder {
	return document.New(112).String("_id", r.ID).Int("generation", r.Generation).Int("runner", r.Runner)
}

// Document is the whole record.
func (r *Run) Document() bson.Raw { return marshal(r) }

// Progress is the update that renews the lease and writes the steps from an index on.
func (r *Run) Progress(from int, withInput bool) bson.Raw {
	set := document.New(512).Open("$set").Time("until", r.Until)
	for i := from; i < len(r.Steps); i++ {
		set.Document("steps."+strconv.Itoa(i), marshal(&r.Steps[i]))
	}
	if withInput {
		kind, value, _ := bson.MarshalValue(r.Input) // bytes always encode
		set.Value("input", bson.RawValue{Type: kind, Value: value}).String("shape", r.Shape)
	}
	return set.Close().Done()
}

// Pass gives the record to a runner, or to nobody if that is zero, in a new
// generation. It returns the update that writes this and all else that may have changed.
func (r *Run) Pass(runner int64, until time.Time) bson.Raw {
	r.Lease = Lease{Generation: r.Generation + 1, Runner: runner, Until: until}
	doc := r.Document()
	update := document.New(len(doc) + 96).Open("$set")
	for name, value := range document.Members(doc) {
		// An alert is noted without the lease, so this copy of it may be old.
		if string(name) != "_id" && string(name) != "alerted" {
			update.Copy(name, value)
		}
	}
	update.Close().Open("$unset")
	for _, name := range []string{"reason", "input", "due", "expires"} {
		if document.Get(doc, name).Type == 0 {
			update.Bool(name, true)
		}
	}
	return update.Close().Done()
}

// erase leaves only the step list.
func (r *Run) erase(now time.Time) {
	r.Input, r.Due, r.Erased = nil, time.Time{}, now
	for i := range r.Steps {
		r.Steps[i].Request, r.Steps[i].Answer = nil, nil
	}
}

// marshal is for this package's own types, which always encode.
func marshal[T Run | Step | Input | Request | Answer](value *T) bson.Raw {
	doc, _ := bson.Marshal(value)
	return doc
}
