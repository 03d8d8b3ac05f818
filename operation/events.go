package operation

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/schema"
	"github.com/oncebox/oncebox/manifest"
)

// announce adds to the commit the events that the manifest asks for on each change. As in Toa, their payload is the new state.
func (c *Component) announce(ctx context.Context, run *call.Run, next *entryState) error {
	var names []string
	for _, name := range c.manifest.Entity.Events {
		if name == manifest.EventSync || name == manifest.EventCreated && next.created ||
			name == manifest.EventUpdated && !next.created || name == manifest.EventDeleted && !isLive(next.Doc) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	state := document.New(len(next.Doc))
	for name, value := range document.Members(viewOf(next.Doc)) {
		if value.Type == bson.TypeDateTime && c.manifest.Entity.Dates[string(name)] == schema.EpochMillis {
			value.Type = bson.TypeInt64 // the same eight bytes
		}
		state.Copy(name, value)
	}
	payload, err := codec.AppendJSON(nil, document.Value(state.Done()))
	if err != nil {
		return invalidEntity(next.ID, fmt.Errorf("its events need it as JSON: %w", err))
	}
	return run.Announce(ctx, next.ID, names, string(payload))
}
