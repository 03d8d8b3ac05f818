package receiver

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/outbox"
)

// EntryFunc says which entry of the receiving component an event is for. It
// must give the same answer on every delivery. An error rejects the event.
type EntryFunc func(event outbox.Event) (entry string, err error)

// SameEntry is the [EntryFunc] for a receiver whose entries have the ids of the sender's.
func SameEntry(event outbox.Event) (string, error) {
	if event.Entry == "" {
		return "", errors.New("the event is about no entry; send it with outbox.EmitFor")
	}
	return event.Entry, nil
}

// EntryIn returns an [EntryFunc] that reads a string at the top level of the payload.
func EntryIn(field string) EntryFunc {
	return func(event outbox.Event) (entry string, err error) {
		var members map[string]json.RawMessage
		if json.Unmarshal(event.Payload, &members) != nil || json.Unmarshal(members[field], &entry) != nil {
			return "", fmt.Errorf("the payload has no string called %q", field)
		}
		return entry, nil
	}
}
